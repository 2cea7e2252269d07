#pragma once

// TT-Metalium's own header, with its waits as calls of the emulator. A loop that polls would work
// too, but only the call tells how much is waited for, and so which signals the wait needs.

#define cb_reserve_back polling_cb_reserve_back
#define cb_wait_front polling_cb_wait_front
#define noc_semaphore_wait polling_noc_semaphore_wait
#define noc_semaphore_wait_min polling_noc_semaphore_wait_min
#include_next "api/dataflow/dataflow_api.h"
#undef cb_reserve_back
#undef cb_wait_front
#undef noc_semaphore_wait
#undef noc_semaphore_wait_min

DRYPOD_INLINE void cb_reserve_back(int32_t buffer, int32_t pages) {
  drypod::call(drypod::abi::Call::kReserve, buffer, pages);
}

DRYPOD_INLINE void cb_wait_front(int32_t buffer, int32_t pages) {
  drypod::call(drypod::abi::Call::kWaitFront, buffer, pages);
}

DRYPOD_INLINE void noc_semaphore_wait(volatile uint32_t* word, uint32_t value) {
  drypod::call(drypod::abi::Call::kWaitWord, reinterpret_cast<uintptr_t>(word), value, false);
}

DRYPOD_INLINE void noc_semaphore_wait_min(volatile uint32_t* word, uint32_t value) {
  drypod::call(drypod::abi::Call::kWaitWord, reinterpret_cast<uintptr_t>(word), value, true);
}
