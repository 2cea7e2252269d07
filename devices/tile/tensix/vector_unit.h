#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "drypod/devices/tile/tensix/lanes.h"
#include "drypod/devices/tile/tensix/state.h"

namespace drypod::tile::tensix {

// The SFPU: its registers, the flags that enable its lanes, and its way to Dst. Its functions throw
// Unsupported.
class VectorUnit {
 public:
  // `state` outlives it.
  explicit VectorUnit(State& state);

  void execute(Thread& thread, Instruction instruction);

  // The parts of `execute`, for values that are in no register. Only enabled lanes are written.
  LaneArithmetic& arithmetic() { return arithmetic_; }
  const Lanes& read(uint32_t index) const;
  void write(uint32_t index, const Lanes& value);
  Lanes load(Thread& thread, Instruction instruction, const Lanes& old);
  void store(Thread& thread, Instruction instruction, const Lanes& value);
  LaneMask enabled() const { return flags_.enabled(); }
  void restrict_to(LaneMask lanes) { flags_ = {enabled() & lanes, true}; }

 private:
  static constexpr uint32_t kVariables = 8;  // the other registers are constants

  struct Flags {
    LaneMask set = kAllLanes;
    bool are_used = true;

    LaneMask enabled() const { return are_used ? set : kAllLanes; }
  };
  // The even or the odd columns of four rows.
  struct Cells {
    uint32_t first_row;
    uint32_t first_column;
    uint32_t format;
    bool is_wide;
  };

  Cells cells_for(Thread& thread, Instruction instruction) const;
  void compute(Instruction instruction);
  void change_flags(Instruction instruction);
  void set_flags(LaneMask lanes) { flags_.set = (flags_.set & ~enabled()) | (lanes & enabled()); }
  void configure(Instruction instruction);
  void swap(Instruction instruction);
  void transpose();

  State& state_;
  LaneArithmetic arithmetic_;
  std::array<Lanes, 16> registers_{};
  uint32_t unset_constants_;  // a bit for each register
  Flags flags_;
  std::vector<Flags> stack_;
  uint32_t lane_settings_ = 0;
  // Since the last store.
  bool has_loaded_defined_ = false;
  bool has_loaded_undefined_ = false;
};

}  // namespace drypod::tile::tensix
