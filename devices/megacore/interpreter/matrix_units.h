#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "drypod/core/tensor/element_type.h"
#include "drypod/devices/megacore/chip/fault_reporter.h"
#include "drypod/devices/memory/taint.h"

namespace drypod::megacore {

// A core's matrix units, for a kernel that drives them directly. A misuse throws Halt.
class MatrixUnits {
 public:
  struct Matrix {
    int64_t rows = 0;
    int64_t columns = 0;
    ElementType type = ElementType::kF32;  // before it was widened to f32 or i32
    std::vector<int32_t> lanes;
    memory::Taint taint;
  };

  explicit MatrixUnits(FaultReporter& faults) : faults_(faults) {}

  void stage(int64_t unit, int64_t staging_register, Matrix rhs);
  // Makes a staged matrix the unit's right operand.
  void load(int64_t unit, int64_t staging_register);
  // An accumulator's address is in units of eight rows. With none, results join the unit's queue.
  void multiply(int64_t unit, const Matrix& lhs, std::optional<int64_t> accumulator);
  // Leaves zeros in an accumulator.
  Matrix pop(int64_t unit, int64_t rows, int64_t columns, std::optional<int64_t> accumulator);

 private:
  struct Unit {
    std::map<int64_t, Matrix> staged;
    std::optional<Matrix> rhs;
    Matrix accumulators;
    Matrix queue;
  };

  void grow(Matrix& results, int64_t rows, int64_t columns);
  [[noreturn]] void halt(std::string message, std::string action);

  FaultReporter& faults_;
  std::map<int64_t, Unit> units_;
};

}  // namespace drypod::megacore
