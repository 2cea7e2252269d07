#pragma once

#include <optional>
#include <span>
#include <string>

#include "drypod/core/tensor/tensor.h"

// Numbers as the elements of tensors.
namespace drypod::scheduler::plan {

// Floats are rounded. Throws InputError at a number that an integer type cannot hold.
Payload encode_elements(std::span<const double> numbers, DataType type);

// Says how two row-major tensors differ, if by more than `PlanOptions::tolerance`.
std::optional<std::string> describe_difference(const TensorType& type, const std::byte* found,
                                               const std::byte* expected, double tolerance);

}  // namespace drypod::scheduler::plan
