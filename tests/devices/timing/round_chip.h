#pragma once

#include <memory>
#include <string>
#include <vector>

#include "drypod/devices/timing/simulator.h"
#include "drypod/devices/timing/tracer.h"

namespace drypod::timing {

inline constexpr Time kNanosecond = 1000;
inline constexpr Time kMicrosecond = 1000 * kNanosecond;

// A chip with round numbers. A cycle is 1 ns. In 1 ns, 100 bytes pass through its memory and 10
// through a link. A transfer's latency is 500 ns, and a hop adds 1 us. Only an axis of 8 wraps. It
// idles at 50 W, and its matrix unit adds 100 W.
inline Hardware round_hardware(const std::string& size, const std::string& changes = "") {
  const std::string chip = R"(
    base: "v5e"
    name: "round"
    timing {
      clock_hz: 1e9  dispatch_seconds: 100e-6  launch_seconds: 0
      memory {
        bytes_per_second: 100e9  efficiency: 1  latency_seconds: 500e-9
        core_bytes_per_second: 1e12  core_latency_seconds: 500e-9  burst_bytes: 1000
      }
      links { bytes_per_second: 10e9  efficiency: 1  hop_seconds: 1e-6  wrap_multiple: 8 }
      power {
        idle_core_watts: 40  idle_memory_watts: 10  matrix_watts: 100  memory_watts: 20
        link_watts: 0  firmware_period_seconds: 10e-6  ambient_celsius: 30
        core_celsius_per_watt: 0.5  memory_celsius_per_watt: 0.5  thermal_seconds: 1e-3
        )" + (changes.empty() ? "cap_watts: 1000  limit_celsius: 1000" : changes) +
                           "}}";
  return Hardware(Pod::parse("round:" + size, {parse_chip(chip, "round.txtpb")}));
}

// Its processors' chips are its mesh.
inline Task task_of(std::vector<Tracer> tracers) {
  Task task{.name = "kernel"};
  for (Tracer& tracer : tracers) {
    const ChipId chip = tracer.id().chip;
    if (task.mesh.empty() || task.mesh.back().chip != chip) task.mesh.push_back({chip, nullptr});
    std::string trace;
    tracer.finish(trace);
    task.traces.push_back(std::make_shared<const std::string>(std::move(trace)));
  }
  return task;
}

// From the tracer's core to that of `chip`, whose counter 0 it raises by one.
inline void send(Tracer& tracer, ChipId chip, int64_t bytes) {
  tracer.transfer({.from = {tracer.id().chip, 0},
                   .to = {chip, 0},
                   .bytes = bytes,
                   .landed = {chip, 0, 0},
                   .landed_amount = 1,
                   .name = tracer.name("data")});
}

inline void await(Tracer& tracer, const std::string& name = "landed") {
  tracer.wait({.amount = 1, .taken = 1, .name = tracer.name(name)});
}

inline Work multiply(int64_t cycles) { return {.cycles = cycles, .matrix_cycles = cycles}; }

}  // namespace drypod::timing
