#pragma once

#include "sfpi_functions.h"

// Dst and the vector unit's own registers, as SFPI shows them.
namespace sfpi {

enum class DataLayout {
  Default,
  FSrcB,
  F32,
  F16a,
  F16b,
  I32,
  U32,
  U16,
  SM32,
  SM16,
  M32,
  LO16,
  HI16
};
enum class LRegs : uint8_t { LReg0, LReg1, LReg2, LReg3, LReg4, LReg5, LReg6, LReg7, LRegCount };

namespace lanes {

#ifdef ARCH_WORMHOLE
inline constexpr bool kIsWormhole = true;
#else
inline constexpr bool kIsWormhole = false;
#endif

// The even or the odd columns of four rows of Dst. The type that is read or written gives their
// layout, unless `kLayout` does.
template <DataLayout kLayout>
class DstCells {
 public:
  // The address mode that the init of every operation leaves without a step.
  static constexpr int kStill = kIsWormhole ? 3 : 7;

  DRYPOD_INLINE DstCells(int row, int mode) : row_(row), mode_(mode) {}
  DstCells(const DstCells&) = default;

  template <DataLayout kOther = kLayout>
  DRYPOD_INLINE DstCells<kOther> mode(int address_mode = -1) const {
    return {row_, address_mode < 0 ? mode_ : address_mode};
  }

  template <AnyVector T>
  DRYPOD_INLINE void operator=(const T& value) const {
    Handle bits = value.get();
    if constexpr (changes_form<T>()) bits = swap_integer_form(bits);
    act(Op::kStore, fields<T>(), bits);
  }
  DRYPOD_INLINE void operator=(float value) const { *this = vFloat(value); }
  DRYPOD_INLINE void operator=(sFloat16b value) const { *this = vFloat(value); }
  DRYPOD_INLINE void operator=(const DstCells& other) const { *this = other.read<vFloat>(); }
  template <std::convertible_to<vFloat> T>
    requires(std::is_class_v<T> && !AnyVector<T>)
  DRYPOD_INLINE void operator=(const T& value) const {
    const vFloat converted = value;
    *this = converted;
  }

  template <AnyVector T>
    requires(!std::same_as<T, Vector>)
  DRYPOD_INLINE operator T() const {
    return read<T>();
  }

 private:
  template <typename T>
  DRYPOD_INLINE T read() const {
    const Handle bits = act(Op::kLoad, fields<T>());
    return T(changes_form<T>() ? swap_integer_form(bits) : bits);
  }

  template <typename T>
  static constexpr DataLayout layout_of() {
    using enum DataLayout;
    if (kLayout != Default) return kLayout;
    if (std::is_same_v<T, vFloat16a>) return F16a;
    if (std::is_same_v<T, vFloat16b>) return F16b;
    if (std::is_base_of_v<vFloat, T>) return FSrcB;
    if (std::is_base_of_v<vUInt16, T>) return U16;
    if (std::is_base_of_v<vSMag16, T>) return SM16;
    return std::is_base_of_v<vSMag, T> || (std::is_same_v<T, vInt> && kIsWormhole) ? SM32 : I32;
  }
  template <typename T>
  static constexpr bool changes_form() {
    return (std::is_same_v<T, vInt> && layout_of<T>() == DataLayout::SM32) ||
           (std::is_base_of_v<vSMag, T> && layout_of<T>() == DataLayout::I32);
  }
  template <typename T>
  DRYPOD_INLINE uint32_t fields() const {
    constexpr uint32_t kFormats[] = {0, 0, 3, 1, 2, 4, 4, 6, 4, 8, 4, 9, 7};  // by DataLayout
    constexpr uint32_t kFormat = kFormats[static_cast<int>(layout_of<T>())];
    return kFormat << 16 | mode_ << (kIsWormhole ? 14 : 13) | (row_ & 0x3FF);
  }

  int row_;
  int mode_;
};

struct DstFile {
  DRYPOD_INLINE DstCells<DataLayout::Default> operator[](int index) const {
    return {index * 2, DstCells<DataLayout::Default>::kStill};
  }
  DRYPOD_INLINE void operator++() const { *this += 1; }
  DRYPOD_INLINE void operator++(int) const { *this += 1; }
  DRYPOD_INLINE void operator+=(int count) const {
    for (; count > 7; count -= 7) drypod::issue(0x38000000 | 14 << 14);
    drypod::issue(0x38000000 | 2 * count << 14);
  }
};

struct Register {
  DRYPOD_INLINE void operator=(Vector value) const { act(Op::kWrite, index, value.get()); }
  template <AnyVector T>
  DRYPOD_INLINE operator T() const {
    return T(act(Op::kRead, index));
  }
  void in_use() const {}

  uint32_t index;
};

struct RegisterFile {
  DRYPOD_INLINE Register operator[](LRegs which) const { return {static_cast<uint32_t>(which)}; }
};

template <typename T>
struct Constant {
  DRYPOD_INLINE void operator=(T value) const { act(Op::kWrite, index, value.get()); }
  DRYPOD_INLINE Handle get() const { return act(Op::kRead, index); }
  DRYPOD_INLINE operator T() const { return T(get()); }

  uint32_t index;
};

}  // namespace lanes

inline constexpr lanes::DstFile dst_reg;
inline constexpr lanes::RegisterFile l_reg;
inline constexpr lanes::Constant<vFloat> vConst0p8373{8}, vConst0{9}, vConst1{10}, vConstNeg1{11};
inline constexpr lanes::Constant<vFloat> vConstFloatPrgm0{12}, vConstFloatPrgm1{13},
    vConstFloatPrgm2{14};
inline constexpr lanes::Constant<vInt> vConstIntPrgm0{12}, vConstIntPrgm1{13}, vConstIntPrgm2{14},
    vConstTileId{15};

}  // namespace sfpi
