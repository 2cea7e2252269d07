#pragma once

// What the inits and reconfigurations tell the unpacker, math and the packer. The emulator compares
// it with each later operation. As on the chip, each part counts only on its own processor.

#include "drypod/operations.h"

namespace drypod {

DRYPOD_API uint32_t format_of(uint32_t cb) {
  return generated::kFormats[cb % abi::kMostCircularBuffers];
}

DRYPOD_API void set_format(abi::Port port, uint32_t cb) {
  call(abi::Call::kSetFormat, port, format_of(cb));
}

// A call that names the old buffer does nothing if the two have one format, whatever is really set.
DRYPOD_API void set_format(abi::Port port, uint32_t old_cb, uint32_t cb) {
  constexpr auto& kUnpacked = generated::kUnpackedFormats;
  const bool differs =
      port == abi::kPacker
          ? format_of(old_cb) != format_of(cb) && format_of(old_cb) != abi::kNoFormat
          : format_of(old_cb) != format_of(cb) || kUnpacked[old_cb % abi::kMostCircularBuffers] !=
                                                      kUnpacked[cb % abi::kMostCircularBuffers];
  if (differs) set_format(port, cb);
}

DRYPOD_API void set_operation(abi::Operation operation) {
  call(abi::Call::kSetOperation, bits_of(operation));
}

DRYPOD_API void set_packs_rows(bool packs_rows) { call(abi::Call::kSetPacksRows, packs_rows); }

// Whether the first of a call's template arguments swaps the two sources.
template <auto kFirst = 0, auto...>
constexpr bool is_reversed() {
  if constexpr (__is_same(decltype(kFirst), ckernel::SrcOrder)) {
    return kFirst == ckernel::SrcOrder::Reverse;
  }
  return false;
}

}  // namespace drypod

namespace ckernel {

template <auto..., typename... Buffers>
DRYPOD_API void reconfig_data_format_srca(Buffers... buffers) {
  drypod::set_format(drypod::abi::kSourceA, buffers...);
}
template <auto..., typename... Buffers>
DRYPOD_API void reconfig_data_format_srcb(Buffers... buffers) {
  drypod::set_format(drypod::abi::kSourceB, buffers...);
}
template <auto..., typename... Buffers>
DRYPOD_API void pack_reconfig_data_format(Buffers... buffers) {
  drypod::set_format(drypod::abi::kPacker, buffers...);
}
template <auto... kOptions>
DRYPOD_API void reconfig_data_format(uint32_t first, uint32_t second) {
  constexpr bool kSwaps = drypod::is_reversed<kOptions...>();
  reconfig_data_format_srca(kSwaps ? second : first);
  reconfig_data_format_srcb(kSwaps ? first : second);
}
template <auto... kOptions>
DRYPOD_API void reconfig_data_format(uint32_t old_first, uint32_t first, uint32_t old_second,
                                     uint32_t second) {
  using namespace drypod::abi;
  constexpr bool kSwaps = drypod::is_reversed<kOptions...>();
  drypod::set_format(kSwaps ? kSourceB : kSourceA, old_first, first);
  drypod::set_format(kSwaps ? kSourceA : kSourceB, old_second, second);
}
template <auto... kOptions, typename... Buffers>
DRYPOD_API void reconfig_data_format_skip_int8(Buffers... buffers) {
  reconfig_data_format<kOptions...>(buffers...);
}
DRYPOD_ALIAS(reconfig_data_format_srca_skip_int8, reconfig_data_format_srca)
DRYPOD_ALIAS(reconfig_data_format_srcb_skip_int8, reconfig_data_format_srcb)
DRYPOD_ALIAS(llk_unpack_reconfig_data_format, reconfig_data_format)
DRYPOD_ALIAS(llk_unpack_reconfig_data_format_srca, reconfig_data_format_srca)
DRYPOD_ALIAS(llk_unpack_reconfig_data_format_srcb, reconfig_data_format_srcb)
DRYPOD_ALIAS(llk_pack_reconfig_data_format, pack_reconfig_data_format)

// Math's own copy of the formats is not followed.
DRYPOD_NO_EFFECT(llk_math_reconfig_data_format)
DRYPOD_NO_EFFECT(llk_math_reconfig_data_format_srca)
DRYPOD_NO_EFFECT(llk_math_reconfig_data_format_srcb)

template <typename... Rest>
DRYPOD_API void pack_init(Rest...) {
  drypod::set_packs_rows(false);
}

}  // namespace ckernel
