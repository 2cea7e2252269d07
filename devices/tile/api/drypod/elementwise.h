#pragma once

// Add, subtract and multiply on the matrix unit, with and without broadcast.

#include "drypod/compute.h"

namespace ckernel {

template <EltwiseBinaryType kOp, BroadcastType kBroadcast, auto...>
DRYPOD_API void any_tiles_bcast(uint32_t a, uint32_t b, uint32_t a_tile, uint32_t b_tile,
                                uint32_t dst, uint32_t row = 0) {
  using namespace drypod::abi;
  const BinaryOptions options{
      .op = static_cast<Arithmetic>(kOp),
      .broadcast = static_cast<Broadcast>(kBroadcast),
      .accumulate = kBroadcast == BroadcastType::NONE && drypod::compute.accumulates,
      .row = row};
  drypod::call(Call::kBinary, drypod::bits_of(options), a, b, a_tile, b_tile, dst);
}

template <EltwiseBinaryType kOp = EltwiseBinaryType::ELWADD,
          EltwiseBinaryReuseDestType kReuse = EltwiseBinaryReuseDestType::NONE, auto...>
DRYPOD_API void binary_dest_reuse_tiles(uint32_t cb, uint32_t tile, uint32_t dst) {
  using namespace drypod::abi;
  const BinaryOptions options{.op = static_cast<Arithmetic>(kOp),
                              .reuse = static_cast<Reuse>(kReuse)};
  drypod::call(Call::kBinary, drypod::bits_of(options), cb, cb, tile, tile, dst);
}

// Of the other template arguments, only a reuse of Dst tells operations apart.
template <EltwiseBinaryType kOp, BroadcastType kBroadcast, auto... kOptions, typename... Arguments>
DRYPOD_API void bcast_init(Arguments...) {
  using namespace drypod::abi;
  Operation operation{.kind = Operation::kBinary,
                      .op = static_cast<Arithmetic>(kOp),
                      .broadcast = static_cast<Broadcast>(kBroadcast)};
  const auto take = [&](auto option) {
    if constexpr (__is_same(decltype(option), EltwiseBinaryReuseDestType)) {
      operation.reuse = static_cast<Reuse>(option);
    }
  };
  (take(kOptions), ...);
  drypod::set_operation(operation);
}

template <bool kIsFull, EltwiseBinaryType kOp>
DRYPOD_API void binary_tiles_init(uint32_t = 0, uint32_t = 0, bool accumulates = false,
                                  uint32_t /*line*/ = 0) {
  drypod::compute.accumulates = accumulates;
  bcast_init<kOp, BroadcastType::NONE>();
}

template <EltwiseBinaryType kOp = EltwiseBinaryType::ELWADD,
          EltwiseBinaryReuseDestType kReuse = EltwiseBinaryReuseDestType::NONE,
          typename... Arguments>
DRYPOD_API void binary_dest_reuse_tiles_init(Arguments...) {
  bcast_init<kOp, BroadcastType::NONE, kReuse>();
}

#define DRYPOD_BROADCAST(op, type, name, broadcast)                                \
  DRYPOD_ALIAS(op##_tiles_bcast_##name,                                            \
               any_tiles_bcast<EltwiseBinaryType::type, BroadcastType::broadcast>) \
  DRYPOD_ALIAS(op##_bcast_##name##_init,                                           \
               bcast_init<EltwiseBinaryType::type, BroadcastType::broadcast>)      \
  DRYPOD_ALIAS(op##_bcast_##name##_init_short, op##_bcast_##name##_init)

#define DRYPOD_ARITHMETIC(op, type)                                                         \
  DRYPOD_ALIAS(op##_init, binary_tiles_init<true, EltwiseBinaryType::type>)                 \
  DRYPOD_ALIAS(op##_tiles_init, op##_init)                                                  \
  DRYPOD_ALIAS(op##_tiles, any_tiles_bcast<EltwiseBinaryType::type, BroadcastType::NONE>)   \
  DRYPOD_BROADCAST(op, type, rows, ROW)                                                     \
  DRYPOD_BROADCAST(op, type, cols, COL)                                                     \
  DRYPOD_BROADCAST(op, type, scalar, SCALAR)                                                \
  DRYPOD_ALIAS(op##_tiles_bcast_scalar_init_short, op##_bcast_scalar_init)                  \
  template <EltwiseBinaryReuseDestType kReuse, typename... Arguments>                       \
  DRYPOD_API void op##_reuse_dest_init(Arguments...) {                                      \
    binary_dest_reuse_tiles_init<EltwiseBinaryType::type, kReuse>();                        \
  }                                                                                         \
  template <BroadcastType kBroadcast, auto..., typename... Arguments>                       \
  DRYPOD_API void op##_tiles_bcast(Arguments... arguments) {                                \
    any_tiles_bcast<EltwiseBinaryType::type, kBroadcast>(arguments...);                     \
  }                                                                                         \
  template <EltwiseBinaryReuseDestType kReuse, auto...>                                     \
  DRYPOD_API void op##_reuse_dest_tiles(uint32_t cb, uint32_t tile, uint32_t dst) {         \
    binary_dest_reuse_tiles<EltwiseBinaryType::type, kReuse>(cb, tile, dst);                \
  }                                                                                         \
  template <auto...>                                                                        \
  DRYPOD_API void op##_block(uint32_t a, uint32_t b, uint32_t a_tile, uint32_t b_tile,      \
                             uint32_t dst, uint32_t tiles) {                                \
    for (uint32_t i = 0; i < tiles; ++i) op##_tiles(a, b, a_tile + i, b_tile + i, dst + i); \
  }

DRYPOD_ARITHMETIC(add, ELWADD)
DRYPOD_ARITHMETIC(sub, ELWSUB)
DRYPOD_ARITHMETIC(mul, ELWMUL)

template <EltwiseBinaryType kOp, BroadcastType kBroadcast>
DRYPOD_API void init_bcast(uint32_t a, uint32_t b, uint32_t out = 16, uint32_t /*line*/ = 0) {
  drypod::start_units(a, b, out);
  bcast_init<kOp, kBroadcast>();
}
template <auto... kOptions, typename... Arguments>
DRYPOD_API void llk_math_eltwise_binary_init(Arguments...) {
  bcast_init<kOptions...>();
}
DRYPOD_NO_EFFECT(llk_unpack_AB_init)

template <BroadcastType kBroadcast, auto...>
DRYPOD_API void unary_bcast_init(uint32_t /*in*/) {
  using namespace drypod::abi;
  drypod::compute.copy_transposition = kAsItIs;
  drypod::set_operation(
      {.kind = Operation::kCopy, .broadcast = static_cast<Broadcast>(kBroadcast)});
}
template <BroadcastType kBroadcast, auto...>
DRYPOD_API void unary_bcast_init(uint32_t in, uint32_t out, uint32_t /*line*/ = 0) {
  drypod::start_units(in, in, out);
  unary_bcast_init<kBroadcast>(in);
}
template <BroadcastType kOld, BroadcastType kNew>
DRYPOD_API void reconfigure_unary_bcast(uint32_t old_in, uint32_t in, uint32_t old_out,
                                        uint32_t out) {
  reconfig_data_format(old_in, in, old_in, in);
  pack_reconfig_data_format(old_out, out);
  unary_bcast_init<kNew>(in);
}
DRYPOD_NO_EFFECT(unary_bcast_uninit)

template <BroadcastType kBroadcast, auto...>
DRYPOD_API void unary_bcast(uint32_t cb, uint32_t tile, uint32_t dst) {
  drypod::call(Call::kCopy, cb, tile, dst, static_cast<uint32_t>(kBroadcast), drypod::abi::kAsItIs);
}

}  // namespace ckernel
