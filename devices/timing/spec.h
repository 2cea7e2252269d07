#pragma once

#include <cstdint>

#include "drypod/core/pod/chip_spec.h"

namespace drypod::timing {

// The constants of one kind of chip; core/proto/timing.proto explains them.
struct Spec {
  struct TensorCore {
    double bf16_flops_per_second;
    double int8_speedup;
    double int4_speedup;
    double fp8_speedup;
    int64_t matrix_size;
    double matrix_latency_cycles;
    double vector_ops_per_cycle;
    double transcendentals_per_cycle;
    double loads_per_cycle;
    double stores_per_cycle;
    double cross_lane_ops_per_cycle;
    double cross_lane_latency_cycles;
    bool has_bf16_vector_ops;
    double exposed_share;
    double scalar_ops_per_cycle;
    double branch_cycles;
    double step_cycles;
    double dma_issue_cycles;
  };
  struct Tensix {
    double cycles_per_instruction;
    double noc_issue_cycles;
    double matmul_cycles;
    double elementwise_cycles;
    double special_function_cycles;
    double unpack_bytes_per_cycle;
    double pack_bytes_per_cycle;
  };
  struct Memory {
    double bytes_per_second;
    double efficiency;
    double latency_seconds;
    double core_bytes_per_second;
    double core_latency_seconds;
    int64_t burst_bytes;
  };
  struct Links {
    double bytes_per_second;
    double efficiency;
    double hop_seconds;
    int wrap_multiple;
    bool wrap_together;
    double die_bytes_per_second;
  };
  struct Power {
    double idle_core_watts;
    double idle_memory_watts;
    double matrix_watts;
    double vector_watts;
    double memory_watts;
    double link_watts;
    double cap_watts;
    double limit_celsius;
    double firmware_period_seconds;
    double slowest_clock_share;
    double sampler_period_seconds;
    double ambient_celsius;
    double core_celsius_per_watt;
    double memory_celsius_per_watt;
    double thermal_seconds;
  };

  // Throws InputError, naming the constant that is missing or absurd.
  static Spec of(const ChipSpec& chip);

  int cores;
  double peak_flops_per_core;  // in a second, in bf16
  double clock_hz;
  double dispatch_seconds;
  double launch_seconds;
  double network_bytes_per_second;
  double network_latency_seconds;
  TensorCore tensor_core;  // all zero on a tile chip
  Tensix tensix;           // all zero on a TPU
  Memory memory;
  Links links;
  Power power;
};

}  // namespace drypod::timing
