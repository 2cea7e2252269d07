#include "drypod/devices/timing/spec.h"

#include <fmt/format.h>

#include <string_view>

#include "drypod/core/base/error.h"
#include "drypod/core/proto/chip.pb.h"

namespace drypod::timing {
namespace {

namespace schema = proto::timing;
using google::protobuf::FieldDescriptor;

constexpr double kFlopsOfTileProduct = 2.0 * 32 * 32 * 32;

struct Range {
  std::string_view ending;  // of a field's name
  double least;
  double most;
};

// The first that fits. They keep virtual time finite, and the simulator's steps countable.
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

Spec::TensorCore read(const schema::Chip::TensorCore& core) {
  return {core.bf16_flops_per_second(),
          core.int8_speedup(),
          core.int4_speedup(),
          core.fp8_speedup(),
          core.matrix_size(),
          core.matrix_latency_cycles(),
          core.vector_ops_per_cycle(),
          core.transcendentals_per_cycle(),
          core.loads_per_cycle(),
          core.stores_per_cycle(),
          core.cross_lane_ops_per_cycle(),
          core.cross_lane_latency_cycles(),
          core.has_bf16_vector_ops(),
          core.exposed_share(),
          core.scalar_ops_per_cycle(),
          core.branch_cycles(),
          core.step_cycles(),
          core.dma_issue_cycles()};
}

Spec::Tensix read(const schema::Chip::Tensix& core) {
  return {core.cycles_per_instruction(),  core.noc_issue_cycles(),
          core.matmul_cycles(),           core.elementwise_cycles(),
          core.special_function_cycles(), core.unpack_bytes_per_cycle(),
          core.pack_bytes_per_cycle()};
}

Spec::Memory read(const schema::Chip::Memory& memory) {
  return {memory.bytes_per_second(),      memory.efficiency(),           memory.latency_seconds(),
          memory.core_bytes_per_second(), memory.core_latency_seconds(), memory.burst_bytes()};
}

Spec::Links read(const schema::Chip::Links& links) {
  return {links.bytes_per_second(), links.efficiency(),    links.hop_seconds(),
          links.wrap_multiple(),    links.wrap_together(), links.die_bytes_per_second()};
}

Spec::Power read(const schema::Chip::Power& power) {
  return {power.idle_core_watts(),
          power.idle_memory_watts(),
          power.matrix_watts(),
          power.vector_watts(),
          power.memory_watts(),
          power.link_watts(),
          power.cap_watts(),
          power.limit_celsius(),
          power.firmware_period_seconds(),
          power.slowest_clock_share(),
          power.sampler_period_seconds(),
          power.ambient_celsius(),
          power.core_celsius_per_watt(),
          power.memory_celsius_per_watt(),
          power.thermal_seconds()};
}

}  // namespace

Spec Spec::of(const ChipSpec& chip) {
  proto::Chip file;
  file.ParseFromString(chip.message);
  const schema::Chip& timing = file.timing();
  const bool is_tile = chip.family == Family::kTile;
  const std::string path = fmt::format("cannot predict times on a {}: timing", chip.name);
  check(timing, path);
  if (is_tile) {
    check(timing.tensix(), path + ".tensix");
  } else {
    check(timing.tensor_core(), path + ".tensor_core");
  }
  check(timing.memory(), path + ".memory");
  check(timing.links(), path + ".links");
  check(timing.power(), path + ".power");

  return {.cores = chip.cores_per_device,
          .peak_flops_per_core =
              is_tile ? kFlopsOfTileProduct * timing.clock_hz() / timing.tensix().matmul_cycles()
                      : timing.tensor_core().bf16_flops_per_second(),
          .clock_hz = timing.clock_hz(),
          .dispatch_seconds = timing.dispatch_seconds(),
          .launch_seconds = timing.launch_seconds(),
          .network_bytes_per_second = timing.network_bytes_per_second(),
          .network_latency_seconds = timing.network_latency_seconds(),
          .tensor_core = read(timing.tensor_core()),
          .tensix = read(timing.tensix()),
          .memory = read(timing.memory()),
          .links = read(timing.links()),
          .power = read(timing.power())};
}

}  // namespace drypod::timing
