// OPERATION turns tiles 0 and 1 of Dst into tile 0. There is a compile-time argument for each
// operand: its BroadcastType.

#include "api/compute/bcast.h"
#include "api/compute/eltwise_unary/eltwise_unary.h"

template <uint32_t kOperand>
void load() {
  if constexpr (kOperand < kernel_compile_time_args.size()) {
    constexpr auto kBroadcast = static_cast<BroadcastType>(get_compile_time_arg_val(kOperand));
    reconfig_data_format(kOperand, kOperand);
    unary_bcast_init<kBroadcast>(kOperand);
    cb_wait_front(kOperand, 1);
    unary_bcast<kBroadcast>(kOperand, 0, kOperand);
    cb_pop_front(kOperand, 1);
  }
}

void kernel_main() {
  init_sfpu(0, 16);
  for (uint32_t left = get_arg_val<uint32_t>(0); left > 0; --left) {
    tile_regs_acquire();
    load<0>();
    load<1>();
    OPERATION;
    tile_regs_commit();
    cb_reserve_back(16, 1);
    tile_regs_wait();
    pack_tile(0, 16);
    tile_regs_release();
    cb_push_back(16, 1);
  }
}
