#pragma once

// `Noc` and `Semaphore`: the data movement functions as classes.

#ifdef COMPILE_FOR_TRISC
#include "drypod/buffers.h"
#else
#include "drypod/endpoints.h"

enum class NocOptions : uint32_t {
  DEFAULT = 0,
  TXN_ID = 1,
  POSTED = 2,
  CUSTOM_VC = 4,
  MCAST_INCL_SRC = 8,
  INLINE_L1 = 16,
  INLINE_REG = 32,
};
constexpr NocOptions operator|(NocOptions a, NocOptions b) {
  return static_cast<NocOptions>(static_cast<uint32_t>(a) | static_cast<uint32_t>(b));
}
constexpr bool has_flag(NocOptions options, NocOptions flag) { return (options | flag) == options; }

struct NocOptVals {
  uint32_t vc = NOC_UNICAST_WRITE_VC;
  uint32_t trid = 0;
};

class Noc {
  template <typename T>
  using From = typename noc_traits_t<T>::src_args_type;
  template <typename T>
  using To = typename noc_traits_t<T>::dst_args_type;

 public:
  using AddressType = drypod::AddressType;
  using enum NocOptions;

  DRYPOD_API explicit Noc(uint8_t noc) : noc_(noc) {}
  DRYPOD_API Noc() : Noc(noc_index) {}

  DRYPOD_API uint8_t get_noc_id() const { return noc_; }
  DRYPOD_API bool is_local_bank(uint32_t x, uint32_t y) const {
    return x == my_x[noc_] && y == my_y[noc_];
  }
  DRYPOD_API bool is_local_addr(uint64_t address) const {
    return is_local_bank(NOC_UNICAST_ADDR_X(address), NOC_UNICAST_ADDR_Y(address));
  }

  template <NocOptions kOptions = DEFAULT, uint32_t kLargest = drypod::kAnySize, auto...,
            typename Source, typename Target>
  DRYPOD_API void async_read(const Source& source, const Target& target, uint32_t bytes,
                             const From<Source>& from, const To<Target>& to,
                             const NocOptVals& values = {}) const {
    if constexpr (has_flag(kOptions, TXN_ID)) noc_async_read_set_trid(values.trid, noc_);
    noc_async_read<kLargest>(source_of<AddressType::NOC>(source, from),
                             target_of<AddressType::LOCAL_L1>(target, to), bytes, noc_);
  }
  template <NocOptions kOptions = DEFAULT, auto..., typename Source>
  DRYPOD_API void set_async_read_state(const Source& source, uint32_t bytes,
                                       const From<Source>& from,
                                       const NocOptVals& values = {}) const {
    if constexpr (has_flag(kOptions, TXN_ID)) noc_async_read_set_trid(values.trid, noc_);
    noc_async_read_one_packet_set_state(source_of<AddressType::NOC>(source, from), bytes);
  }
  // Only a transfer of one packet at most takes its size from the state.
  template <NocOptions = DEFAULT, uint32_t kLargest = drypod::kAnySize, typename Source,
            typename Target>
  DRYPOD_API void async_read_with_state(const Source& source, const Target& target, uint32_t bytes,
                                        const From<Source>& from, const To<Target>& to,
                                        const NocOptVals& = {}) const {
    drypod::read_with_state<kLargest <= NOC_MAX_BURST_SIZE>(
        source_of<AddressType::NOC>(source, from), target_of<AddressType::LOCAL_L1>(target, to),
        bytes, noc_);
  }

  template <NocOptions kOptions = DEFAULT, uint32_t kLargest = drypod::kAnySize, auto...,
            typename Source, typename Target>
  DRYPOD_API void async_write(const Source& source, const Target& target, uint32_t bytes,
                              const From<Source>& from, const To<Target>& to,
                              const NocOptVals& values = {}) const {
    if constexpr (has_flag(kOptions, TXN_ID)) noc_async_write_set_trid(values.trid, noc_);
    noc_async_write<kLargest, true, has_flag(kOptions, POSTED)>(
        source_of<AddressType::LOCAL_L1>(source, from), target_of<AddressType::NOC>(target, to),
        bytes, noc_, values.vc);
  }
  template <auto..., typename Target>
  DRYPOD_API void set_async_write_state(const Target& target, uint32_t bytes, const To<Target>& to,
                                        const NocOptVals& values = {}) const {
    noc_async_write_one_packet_set_state(target_of<AddressType::NOC>(target, to), bytes, noc_,
                                         values.vc);
  }
  template <NocOptions kOptions = DEFAULT, uint32_t kLargest = drypod::kAnySize, typename Source,
            typename Target>
  DRYPOD_API void async_write_with_state(const Source& source, const Target& target, uint32_t bytes,
                                         const From<Source>& from, const To<Target>& to,
                                         const NocOptVals& = {}) const {
    drypod::write_with_state<kLargest <= NOC_MAX_BURST_SIZE, has_flag(kOptions, POSTED)>(
        source_of<AddressType::LOCAL_L1>(source, from), target_of<AddressType::NOC>(target, to),
        bytes, noc_);
  }
  template <NocOptions kOptions = DEFAULT, auto..., typename Source, typename Target>
  DRYPOD_API void async_write_multicast(
      const Source& source, const Target& target, uint32_t bytes, uint32_t receivers,
      const From<Source>& from, const typename noc_traits_t<Target>::dst_args_mcast_type& to,
      bool /*linked*/ = false) const {
    drypod::transfer(
        drypod::abi::Call::kWrite,
        noc_traits_t<Target>::template dst_addr_mcast<AddressType::NOC>(target, *this, to),
        drypod::multicast(noc_, has_flag(kOptions, MCAST_INCL_SRC)),
        source_of<AddressType::LOCAL_L1>(source, from), bytes, receivers);
  }
  template <NocOptions kOptions = DEFAULT, typename Target>
  DRYPOD_API void inline_dw_write(const Target& target, uint32_t value, const To<Target>& to,
                                  uint8_t byte_enables = 0xF, const NocOptVals& values = {}) const {
    noc_inline_dw_write<InlineWriteDst::DEFAULT, has_flag(kOptions, POSTED)>(
        target_of<AddressType::NOC>(target, to), value, byte_enables, noc_, values.vc);
  }

  // Fills memory of this core by reading the firmware's zeros.
  template <typename Target>
  DRYPOD_API void async_write_zeros(const Target& target, uint32_t bytes,
                                    const To<Target>& to = {}) const {
    const uint32_t first = target_of<AddressType::LOCAL_L1>(target, to);
    for (uint32_t done = 0; done < bytes; done += MEM_ZEROS_SIZE) {
      noc_async_read(get_noc_addr(MEM_ZEROS_BASE + first % L1_ALIGNMENT), first + done,
                     bytes - done < MEM_ZEROS_SIZE ? bytes - done : MEM_ZEROS_SIZE, noc_);
    }
  }
  DRYPOD_API void write_zeros_l1_barrier() const { noc_async_read_barrier(noc_); }

#define DRYPOD_NOC_BARRIER(name, channel)                                                         \
  template <NocOptions kOptions = DEFAULT>                                                        \
  DRYPOD_API void name(const NocOptVals& values = {}) const {                                     \
    drypod::barrier(drypod::abi::Channel::channel, {.noc = noc_,                                  \
                                                    .transaction = values.trid,                   \
                                                    .by_transaction = has_flag(kOptions, TXN_ID), \
                                                    .posted = has_flag(kOptions, POSTED)});       \
  }
  DRYPOD_NOC_BARRIER(async_read_barrier, kReads)
  DRYPOD_NOC_BARRIER(async_writes_flushed, kDepartures)
  DRYPOD_NOC_BARRIER(async_write_barrier, kArrivals)
  DRYPOD_NOC_BARRIER(async_atomic_barrier, kAtomics)
  DRYPOD_API void async_full_barrier() const { noc_async_full_barrier(noc_); }
  DRYPOD_API bool is_read_trid_flushed(uint32_t transaction) const {
    noc_async_read_barrier_with_trid(transaction, noc_);
    return true;
  }

 private:
  template <AddressType kType, typename Source>
  DRYPOD_API uint64_t source_of(const Source& source, const From<Source>& args) const {
    return noc_traits_t<Source>::template src_addr<kType>(source, *this, args);
  }
  template <AddressType kType, typename Target>
  DRYPOD_API uint64_t target_of(const Target& target, const To<Target>& args) const {
    return noc_traits_t<Target>::template dst_addr<kType>(target, *this, args);
  }

  uint8_t noc_;
};

template <ProgrammableCoreType = ProgrammableCoreType::TENSIX>
class Semaphore {
 public:
  DRYPOD_API explicit Semaphore(uint32_t id) : address_(get_semaphore(id)) {}

  DRYPOD_API uint32_t value() const { return *word(); }
  DRYPOD_API void set(uint32_t value) const { *word() = value; }
  DRYPOD_API void wait(uint32_t value) const { noc_semaphore_wait(word(), value); }
  DRYPOD_API void wait_min(uint32_t value) const { noc_semaphore_wait_min(word(), value); }
  DRYPOD_API void up(uint32_t amount) const { set(value() + amount); }
  DRYPOD_API void down(uint32_t amount) const {
    wait_min(amount);
    set(value() - amount);
  }
  DRYPOD_API void up(const Noc& noc, uint32_t x, uint32_t y, uint32_t amount,
                     uint8_t channel = NOC_UNICAST_WRITE_VC) const {
    noc_semaphore_inc(get_noc_addr(x, y, address_), amount, noc.get_noc_id(), channel);
  }
  DRYPOD_API void relay_unicast(const Noc& noc, const Semaphore& to, uint32_t x, uint32_t y) const {
    noc_semaphore_set_remote(address_, get_noc_addr(x, y, to.address_), noc.get_noc_id());
  }
  template <NocOptions kOptions = NocOptions::DEFAULT>
  DRYPOD_API void relay_multicast(const Noc& noc, const Semaphore& to, uint32_t x_start,
                                  uint32_t y_start, uint32_t x_end, uint32_t y_end,
                                  uint32_t receivers, bool /*linked*/ = false) const {
    noc.async_write_multicast<kOptions>(CoreLocalMem<uint32_t>(address_), MulticastEndpoint{},
                                        sizeof(uint32_t), receivers, {},
                                        {x_start, y_start, x_end, y_end, to.address_});
  }
  template <NocOptions kOptions = NocOptions::DEFAULT, typename... Rest>
  DRYPOD_API void set_multicast(const Noc& noc, Rest... rest) const {
    relay_multicast<kOptions>(noc, *this, rest...);
  }
  DRYPOD_API void inc_multicast(const Noc& noc, uint32_t x_start, uint32_t y_start, uint32_t x_end,
                                uint32_t y_end, uint32_t amount, uint32_t receivers) const {
    noc_semaphore_inc_multicast(get_noc_multicast_addr(x_start, y_start, x_end, y_end, address_),
                                amount, receivers, noc.get_noc_id());
  }

 private:
  DRYPOD_API volatile uint32_t* word() const {
    return reinterpret_cast<volatile uint32_t*>(address_);
  }

  uint32_t address_;
};

#endif
