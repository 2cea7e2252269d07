#pragma once

#include "drypod/core/pod/chip_spec.h"
#include "drypod/core/proto/timing.pb.h"

namespace drypod::timing {

// The constants of one kind of chip; core/proto/timing.proto explains them.
struct Spec {
  using TensorCore = proto::timing::Chip::TensorCore;
  using SparseCore = proto::timing::Chip::SparseCore;
  using Tensix = proto::timing::Chip::Tensix;
  using Memory = proto::timing::Chip::Memory;
  using Links = proto::timing::Chip::Links;
  using Xla = proto::timing::Chip::Xla;
  using Power = proto::timing::Chip::Power;

  // Throws InputError, naming the constant that is missing or absurd.
  static Spec of(const ChipSpec& chip);

  double idle_watts() const { return power.idle_core_watts() + power.idle_memory_watts(); }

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
  SparseCore sparse_core;  // these two are all zero on a chip that has none
  SparseCoreSpec sparse_cores;
  Xla xla;
};

}  // namespace drypod::timing
