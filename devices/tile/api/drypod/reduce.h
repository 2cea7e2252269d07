#pragma once

// Reductions. A kernel may define REDUCE_OP and REDUCE_DIM before it includes this.

#include "drypod/all_compute.h"

#ifdef REDUCE_OP
#define DRYPOD_POOL PoolType kPool = REDUCE_OP
#else
#define DRYPOD_POOL PoolType kPool
#endif
#ifdef REDUCE_DIM
#define DRYPOD_DIM ReduceDim kDim = REDUCE_DIM
#else
#define DRYPOD_DIM ReduceDim kDim
#endif

namespace ckernel {

template <auto..., typename... Arguments>
DRYPOD_API void llk_math_reduce_init(Arguments...) {
  drypod::set_operation({.kind = drypod::abi::Operation::kReduce});
}
DRYPOD_ALIAS(reduce_init_delta_no_pack, llk_math_reduce_init)
DRYPOD_ALIAS(reduce_init_delta_math, llk_math_reduce_init)
DRYPOD_NO_EFFECT(llk_unpack_AB_reduce_init)

// Until the reduction is ended, the packer zeroes all but its result.
template <ReduceDim kDim, auto..., typename... Arguments>
DRYPOD_API void llk_pack_reduce_mask_config(Arguments...) {
  drypod::compute.pack.mask = static_cast<drypod::abi::Fold>(kDim);
}

template <DRYPOD_POOL, DRYPOD_DIM, auto..., typename... Arguments>
DRYPOD_API void reduce_init(Arguments...) {
  llk_math_reduce_init();
  llk_pack_reduce_mask_config<kDim>();
}
template <DRYPOD_POOL, DRYPOD_DIM, typename... Arguments>
DRYPOD_API void reduce_init_short(Arguments...) {
  reduce_init<kPool, kDim>();
}
template <bool kAtStart, DRYPOD_POOL, DRYPOD_DIM>
DRYPOD_API void reduce_init_delta(uint32_t /*in*/ = 0, uint32_t /*scaler*/ = 1, uint32_t out = 16) {
  if (kAtStart) drypod::start_packer(out);
  reduce_init<kPool, kDim>();
}
template <bool kAtStart, DRYPOD_POOL, DRYPOD_DIM>
DRYPOD_API void reduce_init(uint32_t in, uint32_t scaler, uint32_t out = 16) {
  reconfig_data_format(in, scaler);
  pack_init();
  reduce_init_delta<kAtStart, kPool, kDim>(in, scaler, out);
}

template <auto...>
DRYPOD_API void reduce_uninit(uint32_t /*cb*/ = 0) {
  drypod::compute.pack.mask = drypod::abi::kNoFold;
}
DRYPOD_ALIAS(reduce_revert_delta, reduce_uninit)
DRYPOD_ALIAS(llk_pack_reduce_mask_clear, reduce_uninit)

template <DRYPOD_POOL, DRYPOD_DIM, auto...>
DRYPOD_API void reduce_tile(uint32_t cb, uint32_t scaler_cb, uint32_t tile, uint32_t scaler_tile,
                            uint32_t dst) {
  const drypod::abi::ReduceOptions options{static_cast<drypod::abi::Fold>(kDim),
                                           kPool == PoolType::MAX};
  drypod::call(Call::kReduce, drypod::bits_of(options), cb, scaler_cb, tile, scaler_tile, dst);
}

template <PoolType kPool, ReduceDim kDim, auto...>
DRYPOD_API void reduce_block(uint32_t cb, uint32_t scaler_cb, uint32_t tile, uint32_t scaler_tile,
                             uint32_t dst, uint32_t tiles) {
  for (uint32_t i = 0; i < tiles; ++i) {
    reduce_tile<kPool, kDim>(cb, scaler_cb, tile + i, scaler_tile, dst + i);
  }
}

}  // namespace ckernel
