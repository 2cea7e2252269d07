#pragma once

#include <array>
#include <cstdint>
#include <memory>

#include "drypod/devices/tile/machine/dst.h"

namespace drypod::tile {

// The SFPU, as operations on whole tiles, of which the kernel headers compose its functions. A
// value is the index of a tile in Dst, or a temporary. Only the core's thread may call it.
// Throws Fault.
class VectorUnit {
 public:
  explicit VectorUnit(Dst& dst) : dst_(dst) {}

  uint32_t splat(uint32_t bits);
  uint32_t apply(const Issuer& math, uint32_t lane, uint32_t a, uint32_t b, uint32_t c);
  uint32_t scan(const Issuer& math, uint32_t lane, uint32_t value, abi::Scan order);
  // Stores a value to a tile of Dst, and frees all temporaries.
  void keep(Issuer& math, uint32_t index, uint32_t value, abi::KeepOptions options);

 private:
  static constexpr uint32_t kTemporaries = 128;
  static constexpr uint32_t kFirstTemporary = 1U << 31;

  struct Temporary {
    std::unique_ptr<Tile> tile;
    uint32_t bits = 0;
    bool is_splat = true;
  };

  simd::Source source(const Issuer& math, uint32_t value);

  // Allocates a temporary, and returns the value that names it.
  uint32_t take_tile();
  Tile& tile_of(uint32_t value) { return *temporaries_[value - kFirstTemporary].tile; }

  Dst& dst_;
  std::array<Temporary, kTemporaries> temporaries_;
  uint32_t used_ = 0;
  std::array<float, kTileSide> last_row_{};  // of the last scan
};

}  // namespace drypod::tile
