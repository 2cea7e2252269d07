#pragma once

#include <cstdint>

#include "drypod/core/proto/module.pb.h"
#include "drypod/devices/timing/governor.h"
#include "drypod/devices/timing/hardware.h"

// How long one of XLA's ops takes when nothing else runs. core/proto/timing.proto has the formulas.
namespace drypod::timing {

// What carries data beyond a chip, as the number of a bit. 0 to 2 are the torus's axes.
enum Carrier : uint8_t { kBetweenDies = 3, kBetweenSlices, kToHost, kFromHost, kCarriers };

struct Price {
  Governor::Load load;
  double flops = 0;
  // A transfer has these to itself while it runs.
  uint32_t carriers = 0;
  // What a chip sends on all its links, and how long the busiest would take at its peak rate.
  double link_bytes = 0;
  double link_seconds = 0;
};

// These throw InputError if the message makes no sense.
Price price_fusion(const proto::Module::Op& op, const Spec& spec);
Price price_host_copy(const proto::Module::HostCopy& copy, const Spec& spec);
// Of a kernel that has been replayed once.
Price price_kernel(const proto::timing::Prediction::Kernel& kernel, const Spec& spec);

}  // namespace drypod::timing
