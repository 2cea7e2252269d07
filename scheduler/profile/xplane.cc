#include "drypod/scheduler/profile/xplane.h"

#include <fmt/format.h>
#include <google/protobuf/arena.h>

#include <map>
#include <string_view>
#include <type_traits>
#include <utility>

#include "drypod/core/base/text.h"
#include "drypod/core/proto/xplane.pb.h"

namespace drypod::scheduler {
namespace {

namespace xplane = proto::xplane;
using timing::Span;
using timing::Track;

constexpr int64_t kGraphRow = 50;
// The low bits of a flow.
constexpr uint64_t kFlowEnds = 1;
constexpr uint64_t kFlowStarts = 2;

std::string describe_arrays(const std::vector<ArraySpec>& arrays) {
  std::vector<std::string> shapes;
  shapes.reserve(arrays.size());
  for (const ArraySpec& array : arrays) {
    shapes.push_back(fmt::format("{}[{}]", name_of(array.type), fmt::join(array.shape, ",")));
  }
  return fmt::format("({})", fmt::join(shapes, ", "));
}

// What XProf shows of a kernel: its text, and the mean of its events.
struct Op {
  std::string text;
  int64_t flops = 0;
  int64_t bytes = 0;

  explicit Op(const timing::Stats::Kernel& kernel) : text(kernel.name) {
    if (kernel.executable) {
      const KernelSpec& spec = kernel.executable->spec();
      text = fmt::format("%{} = {} custom-call{}", kernel.name, describe_arrays(spec.results),
                         describe_arrays(spec.operands));
    }
    for (const auto& [chip, use] : kernel.chips) {
      for (const auto& [id, processor] : use.processors) flops += processor.work.flops;
    }
    for (const auto& [channel, carried] : kernel.bytes) {
      if (channel->kind == timing::Channel::Kind::kMemory) bytes += carried;
    }
    flops /= kernel.spans;
    bytes /= kernel.spans;
  }
};

class PlaneWriter {
 public:
  PlaneWriter(const timing::Simulator& simulator, const std::vector<Op>& ops, xplane::Plane& plane)
      : simulator_(simulator), ops_(ops), plane_(plane) {}

  void write(const Plane& plane) {
    plane_.set_name(plane.name);
    if (plane.chip != kHostDevice) describe_device(plane.chip);
    for (const auto& [id, row] : plane.rows) {
      xplane::Line& line = add_line(id, row.name);
      for (const timing::Timeline::Line* spans : row.lines) {
        for (const Span& span : spans->spans) add_span(spans->kind, span, *line.add_events());
      }
    }
    if (plane.graphs.empty()) return;
    xplane::Line& line = add_line(kGraphRow, "_counters_");
    for (const Plane::Graph& graph : plane.graphs) {
      const int64_t kind = add_kind(graph.title).id();
      for (const timing::Meter::Sample& sample : graph.samples) {
        xplane::Event& event = *line.add_events();
        event.set_kind_id(kind);
        event.set_start_ps(sample.start);
        add_stat(event, graph.series, sample.value);
      }
    }
  }

 private:
  void describe_device(ChipId chip) {
    const timing::Spec& spec = simulator_.hardware().spec(chip);
    const ChipSpec& kind = simulator_.hardware().pod().spec(chip);
    const double planes = simulator_.hardware().is_tile(chip) ? 1 : spec.cores;
    add_stat(plane_, "device_type_string", kind.device_kind.empty() ? kind.name : kind.device_kind);
    add_stat(plane_, "peak_teraflops_per_second",
             spec.peak_flops_per_core * spec.cores / planes / 1e12);
    add_stat(plane_, "peak_hbm_bw_gigabytes_per_second",
             spec.memory.bytes_per_second() / planes / 1e9);
  }

  xplane::Line& add_line(int64_t id, const std::string& name) {
    xplane::Line& line = *plane_.add_lines();
    line.set_id(id);
    line.set_name(name);
    line.set_duration_ps(simulator_.now());
    return line;
  }

  void add_span(Track::Kind kind, const Span& span, xplane::Event& event) {
    int64_t& kind_id = kinds_[{kind, span.label}];
    if (kind_id == 0) kind_id = describe(kind, simulator_.timeline().label_of(span.label));
    event.set_kind_id(kind_id);
    event.set_start_ps(span.start);
    event.set_duration_ps(span.duration);
    if (span.count > 1) add_stat(event, "summarised_events", int64_t{span.count});
    if (carries_bytes(kind)) add_stat(event, "bytes_transferred", span.amount);
    if (span.flow != 0) {
      add_stat(event, "flow",
               span.flow << 2 | (kind == Track::kTransfers ? kFlowStarts : kFlowEnds));
    }
    if (kind == Track::kExecutions || kind == Track::kDispatches || kind == Track::kKernels) {
      add_stat(event, "group_id", span.amount);
    }
    if (kind == Track::kExecutions) add_stat(event, "step_name", fmt::to_string(span.amount));
  }

  int64_t describe(Track::Kind kind, const timing::Label& label) {
    xplane::EventKind& described =
        add_kind(kind == Track::kKernels ? ops_[label.kernel].text : title_of(kind, label));
    if (!label.file.empty()) {
      add_stat(described, "source", fmt::format("{}:{}", label.file, label.line));
    }
    if (kind == Track::kKernels) {
      const Op& op = ops_[label.kernel];
      described.set_display_name(label.name);
      add_stat(described, "program_id", static_cast<uint64_t>(label.kernel) + 1);
      add_stat(described, "symbol_id", uint64_t{1});
      add_stat(described, "hlo_category", std::string("custom-call"));
      add_stat(described, "flops", op.flops);
      add_stat(described, "model_flops", op.flops);
      add_stat(described, "bytes_accessed", op.bytes);
    }
    return described.id();
  }

  xplane::EventKind& add_kind(const std::string& name) {
    const int64_t id = plane_.event_kinds_size() + 1;
    xplane::EventKind& kind = (*plane_.mutable_event_kinds())[id];
    kind.set_id(id);
    kind.set_name(name);
    return kind;
  }

  // `name` outlives the writer.
  template <typename Owner, typename Value>
  void add_stat(Owner& owner, std::string_view name, const Value& value) {
    const auto [known, is_new] = stat_ids_.try_emplace(name, stat_ids_.size() + 1);
    if (is_new) {
      xplane::StatName& entry = (*plane_.mutable_stat_names())[known->second];
      entry.set_id(known->second);
      entry.set_name(std::string(name));
    }
    xplane::Stat& stat = *owner.add_stats();
    stat.set_name_id(known->second);
    if constexpr (std::is_same_v<Value, std::string>) {
      stat.set_text(value);
    } else if constexpr (std::is_same_v<Value, double>) {
      stat.set_real(value);
    } else if constexpr (std::is_unsigned_v<Value>) {
      stat.set_natural(value);
    } else {
      stat.set_integer(value);
    }
  }

  const timing::Simulator& simulator_;
  const std::vector<Op>& ops_;
  xplane::Plane& plane_;
  std::map<std::pair<Track::Kind, timing::LabelId>, int64_t> kinds_;
  std::map<std::string_view, int64_t> stat_ids_;
};

}  // namespace

std::string encode_xplane(const timing::Simulator& simulator, std::span<const Plane* const> planes,
                          const std::string& host) {
  const std::vector<Op> ops(simulator.stats().kernels.begin(), simulator.stats().kernels.end());
  // Messages that are joined end to end merge, so only one plane is in memory at a time.
  std::string bytes;
  for (size_t i = 0; i < planes.size(); ++i) {
    google::protobuf::Arena arena;
    auto& space = *xplane::Space::default_instance().New(&arena);
    if (i == 0 && !host.empty()) space.add_hostnames(host);
    xplane::Plane& plane = *space.add_planes();
    plane.set_id(static_cast<int64_t>(i));
    PlaneWriter(simulator, ops, plane).write(*planes[i]);
    space.AppendToString(&bytes);
  }
  return bytes;
}

}  // namespace drypod::scheduler
