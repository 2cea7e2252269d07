#include "drypod/devices/timing/spec.h"

#include <fmt/format.h>

#include <algorithm>
#include <string_view>

#include "drypod/core/base/error.h"
#include "drypod/core/proto/chip.pb.h"

namespace drypod::timing {
namespace {

using google::protobuf::FieldDescriptor;

constexpr double kFlopsOfTileProduct = 2.0 * 32 * 32 * 32;

struct Range {
  std::string_view ending;  // of a field's name
  double least;
  double most;
};

// A field takes the first range that matches its name. The limits keep virtual time finite, and
// bound the number of the simulator's steps.
constexpr Range kRanges[] = {
    {"period_seconds", 1e-7, 1},
    {"thermal_seconds", 1e-9, 1e6},
    {"seconds", 0, 1},
    {"die_bytes_per_second", 0, 1e20},
    {"per_second", 1e6, 1e20},
    {"hz", 1e6, 1e12},
    {"per_cycle", 1e-3, 1e6},
    {"speedup", 1e-3, 1e3},
    {"efficiency", 1e-3, 1},
    {"clock_share", 0.01, 1},
    {"share", 0, 1},
    {"burst_bytes", 256, 1e9},
    {"matrix_size", 1, 1 << 16},
    {"matmul_cycles", 1e-3, 1e6},
    {"cap_watts", 1e-3, 1e9},
    {"celsius", -273, 1e9},
    {"", 0, 1e9},
};

// The whole section is checked by the names of its fields, so that a new one cannot be forgotten.
void check(const google::protobuf::Message& message, const std::string& path) {
  const google::protobuf::Reflection& values = *message.GetReflection();
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const FieldDescriptor* const field = message.GetDescriptor()->field(i);
    double value = 0;
    switch (field->cpp_type()) {
      case FieldDescriptor::CPPTYPE_DOUBLE:
        value = values.GetDouble(message, field);
        break;
      case FieldDescriptor::CPPTYPE_INT32:
        value = values.GetInt32(message, field);
        break;
      case FieldDescriptor::CPPTYPE_INT64:
        value = values.GetInt64(message, field);
        break;
      default:
        continue;
    }
    const Range& range = *std::ranges::find_if(
        kRanges, [&](const Range& each) { return field->name().ends_with(each.ending); });
    if (value >= range.least && value <= range.most) continue;
    throw InputError(fmt::format("{}.{} is {}, and must be from {:g} to {:g}", path, field->name(),
                                 value, range.least, range.most));
  }
}

}  // namespace

Spec Spec::of(const ChipSpec& chip) {
  proto::Chip file;
  file.ParseFromString(chip.message);
  const proto::timing::Chip& timing = file.timing();
  const bool is_tile = chip.family == Family::kTile;
  const std::string path = fmt::format("cannot predict times on a {}: timing", chip.name);
  check(timing, path);
  if (is_tile) {
    check(timing.tensix(), path + ".tensix");
  } else {
    check(timing.tensor_core(), path + ".tensor_core");
  }
  if (file.has_sparse_cores()) check(timing.sparse_core(), path + ".sparse_core");
  check(timing.memory(), path + ".memory");
  check(timing.links(), path + ".links");
  check(timing.power(), path + ".power");
  Xla xla;
  xla.set_matrix_efficiency(1);
  xla.set_host_bytes_per_second(timing.network_bytes_per_second());
  xla.set_link_efficiency(timing.links().efficiency());
  xla.MergeFrom(timing.xla());
  check(xla, path + ".xla");

  return {.cores = chip.cores_per_device,
          .peak_flops_per_core =
              is_tile ? kFlopsOfTileProduct * timing.clock_hz() / timing.tensix().matmul_cycles()
                      : timing.tensor_core().bf16_flops_per_second(),
          .clock_hz = timing.clock_hz(),
          .dispatch_seconds = timing.dispatch_seconds(),
          .launch_seconds = timing.launch_seconds(),
          .network_bytes_per_second = timing.network_bytes_per_second(),
          .network_latency_seconds = timing.network_latency_seconds(),
          .tensor_core = timing.tensor_core(),
          .tensix = timing.tensix(),
          .memory = timing.memory(),
          .links = timing.links(),
          .power = timing.power(),
          .sparse_core = timing.sparse_core(),
          .sparse_cores = chip.sparse_cores,
          .xla = xla};
}

}  // namespace drypod::timing
