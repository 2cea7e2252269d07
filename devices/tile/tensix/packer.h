#pragma once

#include <array>
#include <cstdint>

#include "drypod/devices/tile/tensix/state.h"

namespace drypod::tile::tensix {

// Converts rows of Dst to elements in L1. Wormhole has four packers that work side by side, each on
// rows and addresses of its own. Blackhole has one, which reads up to four rows at a time.
class Packer {
 public:
  // `state` outlives it.
  explicit Packer(State& state) : state_(state) {}

  // Throws Unsupported.
  void pack(Thread& thread, Instruction instruction);

 private:
  static constexpr uint32_t kUnits = 4;

  // What the configuration says.
  struct Conversion {
    DataFormat intermediate;
    DataFormat output;
    bool reads_wide;
    bool reads_raw;
    bool reads_unsigned;
    bool rounds_to_tf32;
    bool accumulates;
    bool writes_e4m3;
    uint32_t relu;
    uint32_t threshold;
    uint32_t masked_value;
    uint32_t rows_in_face;
    bool has_masks = false;
  };
  // One packer's way through a tile, which lasts for several instructions.
  struct Progress {
    bool has_begun = false;
    uint32_t address = 0;
    uint32_t exponent_address = 0;
    uint32_t elements = 0;
  };

  void configure(const Configuration& settings);
  void begin(const Thread& thread, uint32_t unit);
  void pack_rows(Thread& thread, uint32_t unit, uint32_t first_row, uint32_t count, bool is_zero);
  void end(uint32_t unit);

  // The values are f32, or integers in their low bits.
  Row read_row(uint32_t row) const;
  void apply_relu(Row& values) const;
  void apply_mask(const Configuration& settings, uint32_t unit, Row& values) const;
  void write_elements(const Row& values, uint32_t count, std::byte* to) const;

  State& state_;
  Conversion conversion_{};
  int64_t version_ = -1;  // of the configuration that it came from
  std::array<Progress, kUnits> progress_;
};

}  // namespace drypod::tile::tensix
