#pragma once

// The file that ttnn generates for a kernel. It is the last that comes before a compute kernel's
// source, so the waits of unpack and pack are replaced here, as in dataflow_api.h.

#include_next "chlkc_descriptors.h"

#if defined(UCK_CHLKC_UNPACK)
#define llk_wait_tiles polling_llk_wait_tiles
#include "llk_io_unpack.h"
#undef llk_wait_tiles

DRYPOD_INLINE void llk_wait_tiles(int buffer, int32_t tiles) {
  drypod::call(drypod::abi::Call::kWaitFront, buffer, tiles);
}
#elif defined(UCK_CHLKC_PACK)
#define llk_wait_for_free_tiles polling_llk_wait_for_free_tiles
#include "llk_io_pack.h"
#undef llk_wait_for_free_tiles

template <bool... kUnused>
DRYPOD_INLINE void llk_wait_for_free_tiles(int32_t buffer, int32_t tiles) {
  drypod::call(drypod::abi::Call::kReserve, buffer, tiles);
}
#endif
