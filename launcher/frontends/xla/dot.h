#pragma once

namespace drypod::launcher {

// The address of an XLA handler for a product outside a kernel, which so sums as a kernel does. It
// takes two arrays of rank 3, with the batch first, and the attributes `lhs_contracts_last` and
// `rhs_contracts_last`. The result is [batch, m, n]. It belongs to no job.
void* dot_handler();

}  // namespace drypod::launcher
