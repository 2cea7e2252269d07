#pragma once

#include <array>
#include <cstdint>

#include "drypod/devices/tile/tensix/matrix_arithmetic.h"
#include "drypod/devices/tile/tensix/state.h"

namespace drypod::tile::tensix {

// The FPU: moves between the register files, and the arithmetic from SrcA and SrcB into Dst.
//
// A matrix product takes up to four instructions, one for each phase. They are put off until their
// thread does something else, and those on the same rows are then done as one. So the sum is
// rounded once, where the hardware rounds after each phase.
class MatrixUnit {
 public:
  // `state` outlives it.
  explicit MatrixUnit(State& state) : state_(state) {}

  // Returns false, and does nothing, if the thread must wait. Throws Unsupported.
  bool execute(Thread& thread, Instruction instruction);
  // Call before any instruction for another unit.
  void settle(const Thread& thread) {
    if (&thread == waiting_thread_) finish_products();
  }

 private:
  struct Product {
    const Row* a;
    const Row* b;
    uint32_t dst_row;
    uint32_t rows;
    uint32_t phases;  // a bit for each
  };

  Arithmetic arithmetic_of(const Thread& thread) const;
  DataFormat format_of(const Thread& thread, SourceName which, SourceName bank) const;
  uint32_t mode_of(Instruction instruction) const;
  uint32_t phase_of(const Thread& thread) const;
  Row* source_rows(const Thread& thread, SourceName source, uint32_t offset, uint32_t count);

  bool compute(Thread& thread, Instruction instruction);
  void add_product(Thread& thread, Instruction instruction, uint32_t rows);
  void finish_products();
  void combine(Thread& thread, Instruction instruction);
  void pool_maximum(const Thread& thread, Instruction instruction);
  void release(const Thread& thread, uint32_t sources);

  bool move(Thread& thread, Instruction instruction);
  void move_to_dst(const Thread& thread, Instruction instruction, SourceName source);
  void move_from_dst(const Thread& thread, Instruction instruction, SourceName source);
  void clear_dst(Thread& thread, Instruction instruction);
  void clear_sources(Instruction instruction);
  void set_counters(Thread& thread, Instruction instruction);

  State& state_;
  std::array<Product, 32> products_;
  uint32_t waiting_ = 0;
  uint32_t likely_next_ = 0;
  const Thread* waiting_thread_ = nullptr;
  Arithmetic arithmetic_{};  // of those that wait
};

}  // namespace drypod::tile::tensix
