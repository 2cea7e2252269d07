// Follows TT-Metalium's main file for a kernel, and does the firmware's part: it defines the
// firmware's globals, fills them from the launch message, and calls the kernel.

#ifndef UCK_CHLKC_MATH
#include "internal/circular_buffer_init.h"
#endif

uint32_t* rta_l1_base;
uint32_t* crta_l1_base;
uint32_t* sem_l1_base[ProgrammableCoreType::COUNT];
uint8_t my_logical_x_, my_logical_y_, my_relative_x_, my_relative_y_;
uint8_t my_x[NUM_NOCS], my_y[NUM_NOCS];
#ifndef UCK_CHLKC_MATH
CBInterface cb_interface[NUM_CIRCULAR_BUFFERS];
#endif

#ifdef COMPILE_FOR_TRISC
namespace ckernel {
volatile uint32_t* reg_base = reinterpret_cast<volatile uint32_t*>(0xFFB10000);
uint32_t cfg_state_id, dest_offset_id;
}  // namespace ckernel
#else
bank_noc_xy_t dram_bank_to_noc_xy[NUM_NOCS][NUM_DRAM_BANKS];
bank_noc_xy_t l1_bank_to_noc_xy[NUM_NOCS][NUM_L1_BANKS];
int32_t bank_to_dram_offset[NUM_DRAM_BANKS], bank_to_l1_offset[NUM_L1_BANKS];
uint8_t worker_logical_col_to_virtual_col[round_up_to_mult_of_4(noc_size_x)];
uint8_t worker_logical_row_to_virtual_row[round_up_to_mult_of_4(noc_size_y)];
#endif

#ifdef COMPILE_FOR_BRISC
uint32_t noc_reads_num_issued[NUM_NOCS], noc_nonposted_writes_num_issued[NUM_NOCS];
uint32_t noc_nonposted_writes_acked[NUM_NOCS], noc_nonposted_atomics_acked[NUM_NOCS];
uint32_t noc_posted_writes_num_issued[NUM_NOCS];
#endif

extern "C" void wzerorange(uint32_t* first, uint32_t* end) { std::fill(first, end, 0); }

void l1_to_local_mem_copy(uint32_t* to, uint32_t* from, L1WordCount words) {
  std::memcpy(to, from, static_cast<size_t>(words) * sizeof *to);
}

extern "C" void (*const drypod_constructors_begin[])();
extern "C" void (*const drypod_constructors_end[])();

namespace drypod {
namespace {

#ifdef ARCH_WORMHOLE
constexpr abi::FirmwareMap kMap = abi::kWormholeFirmware;
#else
constexpr abi::FirmwareMap kMap = abi::kBlackholeFirmware;
#endif
static_assert(kMap.launch_message == MEM_MAILBOX_BASE + offsetof(mailboxes_t, launch));
static_assert(kMap.go_word == MEM_MAILBOX_BASE + offsetof(mailboxes_t, go_messages));
static_assert(kMap.zeros == MEM_ZEROS_BASE && kMap.code == MEM_BRISC_FIRMWARE_BASE);
static_assert(kMap.routing_table == MEM_TENSIX_ROUTING_TABLE_BASE);
static_assert(kMap.connections == MEM_TENSIX_FABRIC_CONNECTIONS_BASE);
static_assert(kMap.packet_headers == MEM_PACKET_HEADER_POOL_BASE);
static_assert(sizeof(abi::LaunchMessage) == sizeof(kernel_config_msg_t));
static_assert(offsetof(abi::LaunchMessage, semaphores) ==
              offsetof(kernel_config_msg_t, sem_offset));
static_assert(offsetof(abi::LaunchMessage, code) ==
              offsetof(kernel_config_msg_t, kernel_text_offset));
static_assert(offsetof(abi::LaunchMessage, enabled) == offsetof(kernel_config_msg_t, enables));

#ifndef UCK_CHLKC_MATH
DRYPOD_INLINE void set_up_buffers(const kernel_config_msg_t& launch, uint32_t base) {
  const auto* const settings =
      reinterpret_cast<const abi::BufferSettings*>(base + launch.local_cb_offset);
  uint64_t rest = launch.local_cb_mask;
  for (uint32_t index = 0; rest != 0; ++index, rest >>= 1) {
    if (rest % 2 == 0) continue;
    LocalCBInterface& buffer = get_local_cb_interface(index);
    buffer.fifo_rd_ptr = buffer.fifo_wr_ptr = settings[index].address >> cb_addr_shift;
    buffer.fifo_size = settings[index].bytes >> cb_addr_shift;
    buffer.fifo_limit = buffer.fifo_rd_ptr + buffer.fifo_size;
    buffer.fifo_num_pages = settings[index].pages;
    buffer.fifo_page_size = settings[index].page_bytes >> cb_addr_shift;
#ifdef UCK_CHLKC_UNPACK
    call(abi::Call::kDeclareFormat, index, unpack_src_format[index]);
#endif
  }

  auto* const remote = reinterpret_cast<uint32_t*>(base + launch.remote_cb_offset);
#ifdef COMPILE_FOR_BRISC
  ::experimental::setup_remote_cb_interfaces<true>(remote, launch.min_remote_cb_start_index,
                                                   NOC_INDEX, NOC_MODE, true, write_at_cmd_buf);
#else
  ::experimental::setup_remote_cb_interfaces<false>(remote, launch.min_remote_cb_start_index, 0, 0,
                                                    false, 0);
#endif
}
#endif

DRYPOD_INLINE void set_up() {
  auto* const mailboxes = reinterpret_cast<mailboxes_t*>(MEM_MAILBOX_BASE);
  const kernel_config_msg_t& launch = mailboxes->launch[0].kernel_config;
  const auto& context = *reinterpret_cast<const abi::Context*>(abi::kContext);
  my_x[0] = my_x[1] = context.noc[0];
  my_y[0] = my_y[1] = context.noc[1];
  my_logical_x_ = context.logical[0];
  my_logical_y_ = context.logical[1];
  my_relative_x_ = my_logical_x_ - launch.sub_device_origin_x;
  my_relative_y_ = my_logical_y_ - launch.sub_device_origin_y;
  [[maybe_unused]] const uint32_t base =
      firmware_config_init(mailboxes, ProgrammableCoreType::TENSIX, PROCESSOR_INDEX);
#ifndef COMPILE_FOR_TRISC
  noc_bank_table_init(MEM_BANK_TO_NOC_SCRATCH);
  noc_worker_logical_to_virtual_map_init(MEM_LOGICAL_TO_VIRTUAL_SCRATCH);
  if constexpr (NOC_MODE == DM_DEDICATED_NOC) {
    noc_init(MEM_NOC_ATOMIC_RET_VAL_ADDR);
  } else {
    dynamic_noc_init();
  }
#endif
#ifndef UCK_CHLKC_MATH
  set_up_buffers(launch, base);
#endif
}

}  // namespace
}  // namespace drypod

extern "C" [[gnu::section(".text.start"), gnu::used]] void drypod_start() {
  drypod::set_up();
  for (auto* next = drypod_constructors_begin; next != drypod_constructors_end; ++next) (*next)();
#if defined(ARCH_WORMHOLE) && defined(COMPILE_FOR_NCRISC)
  kernel_launch(0);
#else
  _start();
#endif
  drypod::call(drypod::abi::Call::kExit);
}
