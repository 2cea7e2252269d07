#pragma once

// The functions of a data movement kernel.

#include "drypod/addresses.h"
#include "drypod/print.h"

#define NOC_UNICAST_WRITE_VC 1
#define NOC_MULTICAST_WRITE_VC 4

DRYPOD_API uint32_t get_write_ptr(uint32_t cb) { return get_local_cb_interface(cb).fifo_wr_ptr; }
DRYPOD_API uint32_t get_read_ptr(uint32_t cb) { return get_local_cb_interface(cb).fifo_rd_ptr; }

namespace drypod {

// A command buffer of a NoC. Plain transfers overwrite what a `set_state` call has left there.
struct Latched {
  uint32_t core;  // the high word of a NoC address
  uint32_t bytes;
  uint32_t channel = NOC_UNICAST_WRITE_VC;
  uint32_t transaction;
  bool is_set;
  uint32_t set_core;
  uint32_t set_bytes;

  DRYPOD_API uint64_t at(uint32_t local) const { return uint64_t{core} << 32 | local; }
  DRYPOD_API void use(uint64_t address, uint32_t size) {
    core = address >> 32;
    bytes = size;
  }
  DRYPOD_API void set(uint64_t address, uint32_t size) {
    use(address, size);
    is_set = true;
    set_core = core;
    set_bytes = size;
  }
  DRYPOD_API bool is_lost(bool with_size) const {
    return is_set && (core != set_core || (with_size && bytes != set_bytes));
  }
};
inline Latched latched_read[NUM_NOCS];
inline Latched latched_write[NUM_NOCS];

// A transfer's `max_page_size` when nothing is known of it.
inline constexpr uint32_t kAnySize = NOC_MAX_BURST_SIZE + 1;

DRYPOD_API void transfer(abi::Call number, uint64_t remote, abi::NocOptions options, uint32_t local,
                         uint32_t bytes, uint32_t receivers = 0) {
  call(number, remote, remote >> 32, bits_of(options), local, bytes, receivers);
}

DRYPOD_API abi::NocOptions unicast(uint32_t noc, uint32_t channel, bool posted) {
  return {.noc = noc,
          .virtual_channel = channel,
          .transaction = latched_write[noc & 1].transaction,
          .posted = posted};
}

DRYPOD_API abi::NocOptions multicast(uint32_t noc, bool loopback) {
  return {.noc = noc,
          .virtual_channel = NOC_MULTICAST_WRITE_VC,
          .multicast = true,
          .loopback = loopback};
}

// With `kOnePacket`, these take the size from the state as well as the core.
template <bool kOnePacket>
DRYPOD_API void read_with_state(uint32_t source, uint32_t target, uint32_t bytes, uint8_t noc) {
  const Latched& state = latched_read[noc & 1];
  transfer(abi::Call::kRead, state.at(source),
           {.noc = noc,
            .transaction = state.transaction,
            .one_packet = kOnePacket,
            .lost_state = state.is_lost(kOnePacket)},
           target, kOnePacket ? state.bytes : bytes);
}

template <bool kOnePacket, bool kPosted>
DRYPOD_API void write_with_state(uint32_t source, uint32_t target, uint32_t bytes, uint8_t noc) {
  const Latched& state = latched_write[noc & 1];
  abi::NocOptions options = unicast(noc, state.channel, kPosted);
  options.one_packet = kOnePacket;
  options.lost_state = state.is_lost(kOnePacket);
  transfer(abi::Call::kWrite, state.at(target), options, source, kOnePacket ? state.bytes : bytes);
}

template <uint32_t kLargest>
DRYPOD_API void write(uint32_t source, uint64_t target, uint32_t bytes, abi::NocOptions options,
                      uint32_t receivers = 0) {
  Latched& state = latched_write[options.noc];
  state.use(target, bytes);
  state.channel = options.virtual_channel;
  options.one_packet = kLargest <= NOC_MAX_BURST_SIZE;
  transfer(abi::Call::kWrite, target, options, source, bytes, receivers);
}

DRYPOD_API void barrier(abi::Channel channel, abi::NocOptions options) {
  call(abi::Call::kBarrier, static_cast<uint32_t>(channel), bits_of(options));
}

}  // namespace drypod

// Reads.

template <uint32_t kLargest = drypod::kAnySize, auto...>
DRYPOD_API void noc_async_read(uint64_t source, uint32_t target, uint32_t bytes,
                               uint8_t noc = noc_index, uint32_t /*channel*/ = 0) {
  drypod::Latched& state = drypod::latched_read[noc & 1];
  state.use(source, bytes);
  drypod::transfer(
      drypod::abi::Call::kRead, source,
      {.noc = noc, .transaction = state.transaction, .one_packet = kLargest <= NOC_MAX_BURST_SIZE},
      target, bytes);
}
DRYPOD_ALIAS(noc_async_read_one_packet, noc_async_read<NOC_MAX_BURST_SIZE>)

template <auto..., typename Pages>
DRYPOD_API void noc_async_read_page(uint32_t page, const Pages& pages, uint32_t target,
                                    uint32_t offset = 0, uint8_t noc = noc_index) {
  noc_async_read(pages.get_noc_addr(page, offset, noc), target, pages.page_bytes(), noc);
}
DRYPOD_ALIAS(noc_async_read_tile, noc_async_read_page)

template <typename Pages>
DRYPOD_API void noc_async_read_partial_page(uint32_t page, const Pages& pages, uint32_t target,
                                            uint32_t bytes, uint32_t offset,
                                            uint8_t noc = noc_index) {
  noc_async_read(pages.get_noc_addr(page, offset, noc), target, bytes, noc);
}

DRYPOD_API void noc_async_read_set_state(uint64_t source, uint8_t noc = noc_index) {
  drypod::latched_read[noc].set(source, drypod::latched_read[noc].bytes);
}
template <auto...>
DRYPOD_API void noc_async_read_with_state(uint32_t source, uint32_t target, uint32_t bytes,
                                          uint8_t noc = noc_index) {
  drypod::read_with_state<false>(source, target, bytes, noc);
}
// Releases differ in whether a virtual channel comes before the NoC, which is last in both.
template <auto..., typename... Rest>
DRYPOD_API void noc_async_read_one_packet_set_state(uint64_t source, uint32_t bytes, Rest...) {
  for (drypod::Latched& latched : drypod::latched_read) latched.set(source, bytes);
}
template <auto...>
DRYPOD_API void noc_async_read_one_packet_with_state(uint32_t source, uint32_t target,
                                                     uint32_t /*channel*/ = 0,
                                                     uint8_t noc = noc_index) {
  drypod::read_with_state<true>(source, target, 0, noc);
}
DRYPOD_NO_EFFECT(noc_async_read_inc_num_issued)

DRYPOD_API void noc_async_read_set_trid(uint32_t transaction = 0, uint8_t noc = noc_index) {
  drypod::latched_read[noc].transaction = transaction;
}
template <auto...>
DRYPOD_API void noc_async_read_one_packet_with_state_with_trid(uint32_t base, uint32_t offset,
                                                               uint32_t target,
                                                               uint32_t /*transaction*/ = 0,
                                                               uint8_t noc = noc_index) {
  noc_async_read_one_packet_with_state(base + offset, target, 0, noc);
}
template <auto...>
DRYPOD_API uint32_t noc_async_read_tile_dram_sharded_set_state(uint32_t base, uint32_t page_bytes,
                                                               uint32_t bank = 0, uint32_t = 0,
                                                               uint8_t = 0) {
  const uint64_t source = get_noc_addr_from_bank_id<true>(bank, base);
  noc_async_read_one_packet_set_state(source, page_bytes);
  return source;
}
DRYPOD_ALIAS(noc_async_read_tile_dram_sharded_set_trid, noc_async_read_set_trid)
DRYPOD_ALIAS(noc_async_read_tile_dram_sharded_with_state,
             noc_async_read_one_packet_with_state_with_trid)
DRYPOD_ALIAS(noc_async_read_tile_dram_sharded_with_state_with_trid,
             noc_async_read_one_packet_with_state_with_trid)

// Writes.

template <uint32_t kLargest = drypod::kAnySize, bool = true, bool kPosted = false>
DRYPOD_API void noc_async_write(uint32_t source, uint64_t target, uint32_t bytes,
                                uint8_t noc = noc_index, uint32_t channel = NOC_UNICAST_WRITE_VC) {
  drypod::write<kLargest>(source, target, bytes, drypod::unicast(noc, channel, kPosted));
}
template <bool = true, bool kPosted = false, typename... Arguments>
DRYPOD_API void noc_async_write_one_packet(Arguments... arguments) {
  noc_async_write<NOC_MAX_BURST_SIZE, true, kPosted>(arguments...);
}

template <auto..., typename Pages>
DRYPOD_API void noc_async_write_page(uint32_t page, const Pages& pages, uint32_t source,
                                     uint32_t bytes = 0, uint32_t offset = 0,
                                     uint8_t noc = noc_index) {
  noc_async_write(source, pages.get_noc_addr(page, offset, noc), bytes ? bytes : pages.page_bytes(),
                  noc);
}
template <auto..., typename Pages>
DRYPOD_API void noc_async_write_tile(uint32_t page, const Pages& pages, uint32_t source,
                                     uint8_t noc = noc_index) {
  noc_async_write_page(page, pages, source, 0, 0, noc);
}

template <auto...>
DRYPOD_API void noc_async_write_one_packet_set_state(uint64_t target, uint32_t bytes,
                                                     uint8_t noc = noc_index,
                                                     uint8_t channel = NOC_UNICAST_WRITE_VC) {
  drypod::latched_write[noc].set(target, bytes);
  drypod::latched_write[noc].channel = channel;
}
template <bool kPosted = false>
DRYPOD_API void noc_async_write_one_packet_with_state(uint32_t source, uint32_t target,
                                                      uint8_t noc = noc_index) {
  drypod::write_with_state<true, kPosted>(source, target, 0, noc);
}
DRYPOD_API void noc_async_write_set_trid(uint32_t transaction = 0, uint8_t noc = noc_index) {
  drypod::latched_write[noc].transaction = transaction;
}
template <bool = true, bool kPosted = false>
DRYPOD_API void noc_async_write_one_packet_with_trid(uint32_t source, uint64_t target,
                                                     uint32_t bytes, uint32_t transaction,
                                                     uint8_t /*command buffer*/ = 0,
                                                     uint8_t noc = noc_index,
                                                     uint8_t channel = NOC_UNICAST_WRITE_VC) {
  noc_async_write_set_trid(transaction, noc);
  noc_async_write_one_packet<true, kPosted>(source, target, bytes, noc, channel);
}

// A semaphore's value goes through another command buffer than data does.
#define DRYPOD_MULTICAST(suffix, loopback)                                                         \
  template <uint32_t kLargest = drypod::kAnySize>                                                  \
  DRYPOD_API void noc_async_write_multicast##suffix(                                               \
      uint32_t source, uint64_t target, uint32_t bytes, uint32_t receivers,                        \
      bool /*linked*/ = false, uint8_t noc = noc_index, uint8_t = 0) {                             \
    drypod::write<kLargest>(source, target, bytes, drypod::multicast(noc, loopback), receivers);   \
  }                                                                                                \
  DRYPOD_API void noc_semaphore_set_multicast##suffix(uint32_t source, uint64_t target,            \
                                                      uint32_t receivers, bool /*linked*/ = false, \
                                                      uint8_t noc = noc_index, uint8_t = 0) {      \
    drypod::transfer(drypod::abi::Call::kWrite, target, drypod::multicast(noc, loopback), source,  \
                     sizeof(uint32_t), receivers);                                                 \
  }
DRYPOD_MULTICAST(, false)
DRYPOD_MULTICAST(_loopback_src, true)
DRYPOD_ALIAS(noc_async_write_multicast_one_packet, noc_async_write_multicast<NOC_MAX_BURST_SIZE>)

enum class InlineWriteDst : uint8_t { DEFAULT, L1, REG };
template <auto = InlineWriteDst::DEFAULT, bool kPosted = false, auto...>
DRYPOD_API void noc_inline_dw_write(uint64_t target, uint32_t value, uint8_t byte_enables = 0xF,
                                    uint8_t noc = noc_index, uint8_t channel = NOC_UNICAST_WRITE_VC,
                                    uint32_t = 0) {
  drypod::transfer(drypod::abi::Call::kWriteWord, target, drypod::unicast(noc, channel, kPosted),
                   value, byte_enables);
}

// Barriers.

#define DRYPOD_BARRIER(name, channel)                             \
  DRYPOD_API void name(uint8_t noc = noc_index) {                 \
    drypod::barrier(drypod::abi::Channel::channel, {.noc = noc}); \
  }
DRYPOD_BARRIER(noc_async_read_barrier, kReads)
DRYPOD_BARRIER(noc_async_writes_flushed, kDepartures)
DRYPOD_BARRIER(noc_async_write_barrier, kArrivals)
DRYPOD_BARRIER(noc_async_atomic_barrier, kAtomics)
DRYPOD_API void noc_async_posted_writes_flushed(uint8_t noc = noc_index) {
  drypod::barrier(drypod::abi::Channel::kDepartures, {.noc = noc, .posted = true});
}

#define DRYPOD_TRANSACTION_BARRIER(name, channel)                                      \
  DRYPOD_API void name(uint32_t transaction, uint8_t noc = noc_index) {                \
    drypod::barrier(drypod::abi::Channel::channel,                                     \
                    {.noc = noc, .transaction = transaction, .by_transaction = true}); \
  }
DRYPOD_TRANSACTION_BARRIER(noc_async_read_barrier_with_trid, kReads)
DRYPOD_TRANSACTION_BARRIER(noc_async_write_flushed_with_trid, kDepartures)
DRYPOD_TRANSACTION_BARRIER(noc_async_write_barrier_with_trid, kArrivals)
DRYPOD_NO_EFFECT(reset_noc_trid_barrier_counter)

DRYPOD_API void noc_async_full_barrier(uint8_t noc = noc_index) {
  noc_async_read_barrier(noc);
  noc_async_write_barrier(noc);
  noc_async_atomic_barrier(noc);
  noc_async_posted_writes_flushed(noc);
}

// Semaphores.

DRYPOD_API void noc_semaphore_wait(volatile uint32_t* word, uint32_t value) {
  drypod::call(drypod::abi::Call::kWaitWord, reinterpret_cast<uintptr_t>(word), value, false);
}
DRYPOD_API void noc_semaphore_wait_min(volatile uint32_t* word, uint32_t value) {
  drypod::call(drypod::abi::Call::kWaitWord, reinterpret_cast<uintptr_t>(word), value, true);
}
DRYPOD_API void noc_semaphore_set(volatile uint32_t* word, uint32_t value) { *word = value; }
DRYPOD_API void noc_semaphore_set_remote(uint32_t source, uint64_t target,
                                         uint8_t noc = noc_index) {
  drypod::transfer(drypod::abi::Call::kWrite, target,
                   drypod::unicast(noc, NOC_UNICAST_WRITE_VC, false), source, sizeof(uint32_t));
}
template <bool kPosted = false>
DRYPOD_API void noc_semaphore_inc(uint64_t target, uint32_t amount, uint8_t noc = noc_index,
                                  uint8_t channel = NOC_UNICAST_WRITE_VC) {
  drypod::transfer(drypod::abi::Call::kIncrement, target, drypod::unicast(noc, channel, kPosted),
                   amount, sizeof(uint32_t));
}
template <auto...>
DRYPOD_API void noc_semaphore_inc_multicast(uint64_t target, uint32_t amount, uint32_t receivers,
                                            uint8_t noc = noc_index, uint8_t = 0) {
  drypod::transfer(drypod::abi::Call::kIncrement, target, drypod::multicast(noc, false), amount,
                   sizeof(uint32_t), receivers);
}
DRYPOD_NO_EFFECT(RISC_POST_HEARTBEAT)
