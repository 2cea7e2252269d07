#pragma once

#include "drypod/devices/megacore/chip/executable.h"
#include "drypod/devices/megacore/mosaic/ir.h"

namespace drypod::megacore {

// Reads what the bridge has noted about a kernel's call, in optional attributes of its module:
//
//   drypod.disable_bounds_checks, drypod.disable_semaphore_checks   the compiler's parameters
//   drypod.may_borrow                  a later kernel may signal what this one waits for
//   drypod.temporaries                 the operands that nothing else uses
//   drypod.computed                    the operands that XLA's own ops have made
//   drypod.in_hbm                      the operands that are constrained to HBM
//   drypod.kept_bytes                  by result: how much of its start the caller uses, or -1
//   drypod.call, drypod.concurrent_calls   as in DebugInfo
//   drypod.without_data                it is run only to be timed
//   drypod.mesh_axes, drypod.mesh_shape
//
// Call it once the arguments have their buffers. Throws InputError.
void read_call_notes(const mosaic::Attributes& module, Executable& executable);

}  // namespace drypod::megacore
