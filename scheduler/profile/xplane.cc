#include "drypod/scheduler/profile/xplane.h"

#include <fmt/format.h>
#include <google/protobuf/arena.h>

#include <algorithm>
#include <boost/unordered/unordered_flat_map.hpp>
#include <cmath>
#include <map>
#include <string_view>
#include <type_traits>
#include <utility>

#include "drypod/core/base/text.h"
#include "drypod/core/proto/xplane.pb.h"
#include "drypod/devices/timing/module_plan.h"
#include "drypod/scheduler/profile/hlo_program.h"
#include "drypod/scheduler/profile/op_figures.h"

namespace drypod::scheduler {
namespace {

namespace xplane = proto::xplane;
using timing::Span;
using timing::Track;

constexpr int64_t kGraphRow = 50;
// The low bits of a flow.
constexpr uint64_t kFlowEnds = 1;
constexpr uint64_t kFlowStarts = 2;

using Ops = std::map<timing::LabelId, OpFigures>;

// XProf shows only the sum of reads and writes, but drops what is marked as neither.
xplane::MemoryAccesses accesses_of(int64_t bytes) {
  xplane::MemoryAccesses all;
  xplane::MemoryAccesses::Access& access = *all.add_accesses();
  access.set_direction(xplane::MemoryAccesses::READ);
  access.set_memory(xplane::MemoryAccesses::HBM);
  access.set_bytes(bytes);
  return all;
}

// XProf adds one for the source line, and one for each level of the scope.
int events_shown_for(const OpFigures& op) {
  return 3 + static_cast<int>(std::ranges::count(op.scope, '/'));
}

// Marks a stat that is an encoded message.
struct Encoded {
  std::string bytes;
};

// XProf's trace viewer keeps only 256 of a file's events that start in one picosecond, and
// simulated chips run in lockstep. So the rest start in the next picosecond that has room. An event
// that is placed after another, and did not start before it, still does not.
class StartTimes {
 public:
  timing::Time place(timing::Time start, int events = 1) {
    while (events_[start] > 0 && events_[start] + events > kMostAtOnce)
      events_[start++] = kMostAtOnce;
    events_[start] += events;
    return start;
  }

 private:
  static constexpr int kMostAtOnce = 128;  // leaves room for the events that others add

  boost::unordered_flat_map<timing::Time, int> events_;
};

class PlaneWriter {
 public:
  PlaneWriter(const timing::Simulator& simulator, const Ops& ops, StartTimes& starts,
              xplane::Plane& plane)
      : simulator_(simulator), ops_(ops), starts_(starts), plane_(plane) {}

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
        event.set_start_ps(starts_.place(sample.start));
        add_stat(event, graph.series, sample.value);
      }
    }
  }

  // The plane where XProf looks for programs.
  void write_modules() {
    plane_.set_name("/host:metadata");
    for (int32_t index = 0; index < std::ssize(simulator_.stats().modules); ++index) {
      const proto::Module& module = simulator_.stats().modules[index].plan->message();
      const timing::Label label{.name = module.name(), .module = index};
      xplane::EventKind& kind = add_kind(title_of(Track::kDispatches, label), program_of(label));
      add_stat(kind, "Hlo Proto", Encoded{encode_hlo_program(module)});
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
    if (kind_id == 0) kind_id = describe(kind, span.label);
    event.set_kind_id(kind_id);
    event.set_start_ps(starts_.place(
        span.start, kind == Track::kKernels ? events_shown_for(ops_.at(span.label)) : 1));
    event.set_duration_ps(std::max<timing::Time>(span.start + span.duration - event.start_ps(), 0));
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

  int64_t describe(Track::Kind kind, timing::LabelId id) {
    const timing::Label& label = simulator_.timeline().label_of(id);
    const bool is_op = kind == Track::kKernels || kind == Track::kAsynchronous;
    xplane::EventKind& described = add_kind(is_op ? ops_.at(id).text : title_of(kind, label));
    if (!label.file.empty()) {
      add_stat(described, "source", fmt::format("{}:{}", label.file, label.line));
    }
    if (is_op) {
      const OpFigures& op = ops_.at(id);
      const int64_t bytes = std::llround(op.bytes);
      described.set_display_name(label.name);
      add_stat(described, "program_id", op.program);
      add_stat(described, "symbol_id", op.symbol);
      add_stat(described, "hlo_category", op.category);
      if (!op.scope.empty()) add_stat(described, "tf_op", op.scope + ':');
      add_stat(described, "flops", std::llround(op.bf16_flops));
      add_stat(described, "model_flops", std::llround(op.flops));
      add_stat(described, "bytes_accessed", bytes);
      add_stat(described, "memory_access_breakdown",
               Encoded{accesses_of(bytes).SerializeAsString()});
    }
    return described.id();
  }

  xplane::EventKind& add_kind(const std::string& name, uint64_t given_id = 0) {
    const auto id = static_cast<int64_t>(given_id != 0 ? given_id : plane_.event_kinds_size() + 1);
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
    } else if constexpr (std::is_same_v<Value, Encoded>) {
      stat.set_message(value.bytes);
    } else if constexpr (std::is_same_v<Value, double>) {
      stat.set_real(value);
    } else if constexpr (std::is_unsigned_v<Value>) {
      stat.set_natural(value);
    } else {
      stat.set_integer(value);
    }
  }

  const timing::Simulator& simulator_;
  const Ops& ops_;
  StartTimes& starts_;
  xplane::Plane& plane_;
  std::map<std::pair<Track::Kind, timing::LabelId>, int64_t> kinds_;
  std::map<std::string_view, int64_t> stat_ids_;
};

}  // namespace

std::string encode_xplane(const timing::Simulator& simulator, std::span<const Plane* const> planes,
                          const std::string& host) {
  const Ops ops = figures_of_ops(simulator);
  StartTimes starts;
  int64_t devices = 0;
  // Messages that are joined end to end merge, so only one plane is in memory at a time.
  std::string bytes;
  for (size_t i = 0; i < planes.size(); ++i) {
    google::protobuf::Arena arena;
    auto& space = *xplane::Space::default_instance().New(&arena);
    if (i == 0 && !host.empty()) space.add_hostnames(host);
    xplane::Plane& plane = *space.add_planes();
    // XProf numbers a custom plane apart from the devices, and has little room for that.
    if (planes[i]->chip != kHostDevice) plane.set_id(devices++);
    PlaneWriter(simulator, ops, starts, plane).write(*planes[i]);
    if (planes[i]->chip == kHostDevice && !simulator.stats().modules.empty()) {
      PlaneWriter(simulator, ops, starts, *space.add_planes()).write_modules();
    }
    space.AppendToString(&bytes);
  }
  return bytes;
}

}  // namespace drypod::scheduler
