#pragma once

// NoC addresses, and where the pages of interleaved and sharded tensors lie.

#include "drypod/base.h"

constexpr uint8_t noc_index = NOC_INDEX;
constexpr uint8_t DM_DEDICATED_NOC = 0;
constexpr uint8_t DM_DYNAMIC_NOC = 1;
constexpr uint8_t noc_mode = DM_DEDICATED_NOC;

#define NOC_ADDR_LOCAL_BITS ::drypod::abi::kLocalAddressBits
#define NOC_ADDR_NODE_ID_BITS ::drypod::abi::kCoordinateBits
#define NOC_ADDR_COORD_SHIFT 32
#define NOC_XY_ENCODING(x, y) \
  static_cast<uint32_t>(::get_noc_addr((x), (y), 0) >> NOC_ADDR_COORD_SHIFT)
#define NOC_X(x) (x)
#define NOC_Y(y) (y)
#define DYNAMIC_NOC_X(noc, x) (x)
#define DYNAMIC_NOC_Y(noc, y) (y)
#define NOC_XY_ADDR(x, y, address) ::get_noc_addr((x), (y), (address))
#define NOC_UNICAST_ADDR_X(address) (((address) >> NOC_ADDR_LOCAL_BITS) & 0x3F)
#define NOC_UNICAST_ADDR_Y(address) (((address) >> (NOC_ADDR_LOCAL_BITS + 6)) & 0x3F)
#define NOC_LOCAL_ADDR_OFFSET(address) ((address) & ((uint64_t{1} << NOC_ADDR_LOCAL_BITS) - 1))

DRYPOD_API constexpr uint64_t get_noc_addr(uint32_t x, uint32_t y, uint32_t address,
                                           uint8_t /*noc*/ = noc_index) {
  return uint64_t{y << NOC_ADDR_NODE_ID_BITS | x} << NOC_ADDR_LOCAL_BITS | address;
}
DRYPOD_API uint64_t get_noc_addr(uint32_t address, uint8_t noc = noc_index) {
  return get_noc_addr(my_x[noc], my_y[noc], address);
}
DRYPOD_API uint64_t get_noc_multicast_addr(uint32_t x_start, uint32_t y_start, uint32_t x_end,
                                           uint32_t y_end, uint32_t address,
                                           uint8_t /*noc*/ = noc_index) {
  return get_noc_addr(x_start, y_start, 0) << 2 * NOC_ADDR_NODE_ID_BITS |
         get_noc_addr(x_end, y_end, address);
}

DRYPOD_API uint64_t get_noc_addr_helper(uint32_t encoded_xy, uint32_t address) {
  return uint64_t{encoded_xy} << NOC_ADDR_COORD_SHIFT | address;
}

namespace drypod {

// A table by NoC and bank.
struct BankPlaces {
  struct OnNoc {
    constexpr uint32_t operator[](uint32_t bank) const {
      return NOC_XY_ENCODING(generated::kBankX[bank], generated::kBankY[bank]);
    }
  };
  constexpr OnNoc operator[](uint32_t /*noc*/) const { return {}; }
};

DRYPOD_API uint64_t worker_address(uint32_t logical_x, uint32_t logical_y, uint32_t address) {
  return get_noc_addr(generated::kWorkerX[logical_x], generated::kWorkerY[logical_y], address);
}

}  // namespace drypod

inline constexpr drypod::BankPlaces dram_bank_to_noc_xy;
inline constexpr auto& bank_to_dram_offset = drypod::generated::kBankOffset;

template <bool kDram>
DRYPOD_API uint64_t get_noc_addr_from_bank_id(uint32_t bank, uint32_t address,
                                              uint8_t /*noc*/ = noc_index) {
  using namespace drypod::generated;
  if constexpr (kDram) {
    return get_noc_addr(kBankX[bank], kBankY[bank], address + kBankOffset[bank]);
  } else {
    return drypod::worker_address(bank % kGridWidth, bank / kGridWidth, address);
  }
}

namespace interleaved_addr_gen {
template <bool kDram>
constexpr uint32_t get_allocator_alignment() {
  return kDram ? DRAM_ALIGNMENT : L1_ALIGNMENT;
}
}  // namespace interleaved_addr_gen

namespace drypod {

template <bool kDram>
DRYPOD_API uint64_t interleaved_address(uint32_t base, uint32_t page_bytes, uint32_t page,
                                        uint32_t offset) {
  constexpr uint32_t kBanks = kDram ? NUM_DRAM_BANKS : NUM_L1_BANKS;
  const uint32_t stride =
      align_power_of_2(page_bytes, interleaved_addr_gen::get_allocator_alignment<kDram>());
  return get_noc_addr_from_bank_id<kDram>(page % kBanks, base + page / kBanks * stride + offset);
}

}  // namespace drypod

#define DRYPOD_INTERLEAVED(bytes)                                                           \
  static constexpr bool is_dram = kDram;                                                    \
  DRYPOD_API uint32_t page_bytes() const { return (bytes); }                                \
  DRYPOD_API uint64_t get_noc_addr(uint32_t page, uint32_t offset = 0, uint8_t = 0) const { \
    return drypod::interleaved_address<kDram>(bank_base_address, (bytes), page, offset);    \
  }

template <bool kDram>
struct InterleavedAddrGen {
  uint32_t bank_base_address;
  uint32_t page_size;
  uint32_t aligned_page_size =
      align_power_of_2(page_size, interleaved_addr_gen::get_allocator_alignment<kDram>());
  DRYPOD_INTERLEAVED(page_size)
};

template <bool kDram, uint32_t kTileElements = 1024>
struct InterleavedAddrGenFast {
  uint32_t bank_base_address;
  uint32_t page_size;
  DataFormat data_format;
  DRYPOD_INTERLEAVED(page_size)
};

template <bool kDram>
struct InterleavedPow2AddrGen {
  uint32_t bank_base_address;
  uint32_t log_base_2_of_page_size;
  DRYPOD_INTERLEAVED(1U << log_base_2_of_page_size)
};
template <bool kDram>
struct InterleavedPow2AddrGenFast {
  uint32_t bank_base_address;
  uint32_t log_base_2_of_page_size;
  DRYPOD_INTERLEAVED(1U << log_base_2_of_page_size)
};

template <typename T>
constexpr bool has_page_size_v = requires(T pages) { pages.page_size; };
template <typename T>
constexpr bool has_get_aligned_page_size_v = requires(T pages) { pages.get_aligned_page_size(); };

template <bool kDram, uint32_t kPageBytes>
DRYPOD_API auto get_interleaved_addr_gen(uint32_t base) {
  return InterleavedAddrGen<kDram>{base, kPageBytes};
}
// With `kIsLogarithm`, the last argument is the logarithm of the page size.
template <bool kDram, bool kIsLogarithm>
DRYPOD_API auto get_interleaved_addr_gen(uint32_t base, uint32_t size) {
  return InterleavedAddrGen<kDram>{base, kIsLogarithm ? 1U << size : size};
}
template <bool kDram, bool kIsLogarithm>
DRYPOD_API auto get_interleaved_addr_gen(uint32_t base, uint32_t size, uint32_t logarithm) {
  return get_interleaved_addr_gen<kDram, kIsLogarithm>(base, kIsLogarithm ? logarithm : size);
}

template <bool = true, typename Pages, typename = decltype(&Pages::page_bytes)>
DRYPOD_API uint64_t get_noc_addr(uint32_t page, const Pages& pages, uint32_t offset = 0,
                                 uint8_t noc = noc_index) {
  return pages.get_noc_addr(page, offset, noc);
}
DRYPOD_API uint64_t get_dram_noc_addr(uint32_t page, uint32_t page_bytes, uint32_t base,
                                      uint32_t offset = 0, uint8_t /*noc*/ = noc_index) {
  return drypod::interleaved_address<true>(base, page_bytes, page, offset);
}

// Compile-time arguments from `kFirst` on: flags and the aligned page size. A sharded tensor adds
// its rank, its count of shards, its shape and the shard's in pages, and each shard's core.
template <uint32_t kFirst, uint32_t kFirstCommon = 0>
struct TensorAccessorArgs {
  static constexpr bool is_sharded = get_compile_time_arg_val(kFirst) & 1;
  static constexpr bool is_dram = get_compile_time_arg_val(kFirst) & 2;
  static constexpr uint32_t AlignedPageSize = kernel_compile_time_args[kFirst + 1];

  static constexpr uint32_t word(uint32_t i) { return kernel_compile_time_args[kFirst + i]; }
  static constexpr uint32_t get_aligned_page_size() { return AlignedPageSize; }
  static constexpr uint32_t num_compile_time_args() {
    return is_sharded ? 4 + 2 * word(2) + (word(3) + 1) / 2 : 2;
  }
  static constexpr uint32_t next_compile_time_args_offset() {
    return kFirst + num_compile_time_args();
  }
  static constexpr uint32_t num_common_runtime_args() { return 0; }
  static constexpr uint32_t next_common_runtime_args_offset() { return kFirstCommon; }
};

namespace drypod {

// The arguments of an accessor, so that equal ones have one type wherever they stand.
template <uint32_t... kWords>
struct Distribution {
  static constexpr uint32_t words[sizeof...(kWords)] = {kWords...};  // clang 19 needs the bound
  static constexpr bool is_interleaved = !(words[0] & 1);
  static constexpr bool is_dram = words[0] & 2;
};
template <typename T, T... kIndices>
struct Indices {
  template <typename Args>
  using DistributionOf = Distribution<Args::word(kIndices)...>;
};
template <typename Args>
using DistributionOf =
    typename __make_integer_seq<Indices, uint32_t,
                                Args::num_compile_time_args()>::template DistributionOf<Args>;

}  // namespace drypod

namespace tensor_accessor {

struct Page {
  DRYPOD_API uint64_t noc_addr() const { return address; }
  DRYPOD_API uint32_t page_id() const { return id; }
  DRYPOD_API uint64_t get_noc_addr(uint32_t /*page*/, uint32_t offset) const {
    return address + offset;
  }

  uint64_t address;
  uint32_t id;
};

// Some of a rectangle of pages, along its rows.
template <typename Accessor>
struct Pages {
  struct Iterator {
    DRYPOD_API Page operator*() const {
      const uint32_t id = pages.corner + index / pages.width * pages.pitch + index % pages.width;
      return {pages.accessor.get_noc_addr(id), id};
    }
    DRYPOD_API const Page* operator->() { return &(page = **this); }
    DRYPOD_API Iterator& operator+=(uint32_t steps) {
      index = pages.last - index < steps ? pages.last : index + steps;
      return *this;
    }
    DRYPOD_API Iterator& operator++() { return *this += 1; }
    DRYPOD_API bool operator==(const Iterator& other) const { return index == other.index; }

    const Pages& pages;
    uint32_t index;
    Page page;
  };

  DRYPOD_API Iterator begin() const { return {*this, first}; }
  DRYPOD_API Iterator end() const { return {*this, last}; }

  Accessor accessor;
  uint32_t first, last;
  uint32_t corner = 0, width = 1, pitch = 1;
};

}  // namespace tensor_accessor

template <typename Spec>
struct TensorAccessor {
  using DSpec = Spec;
  static constexpr bool is_dram = Spec::is_dram;

  template <uint32_t kFirst, uint32_t kFirstCommon>
  DRYPOD_API TensorAccessor(TensorAccessorArgs<kFirst, kFirstCommon> /*args*/, uint32_t base,
                            uint32_t page_bytes = Spec::words[1])
      : bank_base_address(base), page_size(page_bytes) {}
  template <uint32_t kFirst, uint32_t kAddress>
  DRYPOD_API TensorAccessor(TensorBindingToken<kFirst, kAddress> /*token*/)
      : bank_base_address(get_common_arg_val<uint32_t>(kAddress)), page_size(Spec::words[1]) {}

  DRYPOD_API uint32_t page_bytes() const { return page_size; }
  DRYPOD_API uint32_t get_aligned_page_size() const { return page_size; }
  DRYPOD_API uint32_t get_bank_base_address() const { return bank_base_address; }

  DRYPOD_API uint64_t get_noc_addr(uint32_t page, uint32_t offset = 0, uint8_t = 0) const {
    if constexpr (Spec::is_interleaved) {
      return drypod::interleaved_address<is_dram>(bank_base_address, page_size, page, offset);
    } else {
      constexpr const uint32_t* kShape = Spec::words + 4;
      constexpr const uint32_t* kShard = kShape + 2;
      static_assert(Spec::words[2] == 2, "drypod supports only shards of rank 2");
      const uint32_t row = page / kShape[1];
      const uint32_t column = page % kShape[1];
      constexpr uint32_t kShardsAcross = (kShape[1] + kShard[1] - 1) / kShard[1];
      const uint32_t within = row % kShard[0] * kShard[1] + column % kShard[1];
      return get_shard_noc_addr(row / kShard[0] * kShardsAcross + column / kShard[1],
                                within * page_size + offset);
    }
  }
  DRYPOD_API uint64_t get_shard_noc_addr(uint32_t shard, uint32_t offset = 0, uint8_t = 0) const {
    const uint32_t core = Spec::words[8 + shard / 2] >> shard % 2 * 16;
    return ::get_noc_addr(core >> 8 & 0xFF, core & 0xFF, bank_base_address + offset);
  }

  // Only a sharded tensor knows its end.
  DRYPOD_API auto pages(uint32_t first = 0, uint32_t end = 0, uint8_t = 0) const {
    if constexpr (!Spec::is_interleaved) end = end != 0 ? end : Spec::words[4] * Spec::words[5];
    return tensor_accessor::Pages<TensorAccessor>{*this, first, end};
  }
  DRYPOD_API auto shard_pages(uint32_t shard) const {
    static_assert(!Spec::is_interleaved, "the tensor has no shards");
    constexpr const uint32_t* kShape = Spec::words + 4;
    constexpr const uint32_t* kShard = kShape + 2;
    constexpr uint32_t kShardsAcross = (kShape[1] + kShard[1] - 1) / kShard[1];
    const uint32_t top = shard / kShardsAcross * kShard[0];
    const uint32_t left = shard % kShardsAcross * kShard[1];
    const uint32_t height = kShape[0] - top < kShard[0] ? kShape[0] - top : kShard[0];
    const uint32_t width = kShape[1] - left < kShard[1] ? kShape[1] - left : kShard[1];
    return tensor_accessor::Pages<TensorAccessor>{
        *this, 0, height * width, top * kShape[1] + left, width, kShape[1]};
  }

  uint32_t bank_base_address;
  uint32_t page_size;
};

template <uint32_t kFirst, uint32_t kFirstCommon, typename... Rest>
TensorAccessor(TensorAccessorArgs<kFirst, kFirstCommon>, Rest...)
    -> TensorAccessor<drypod::DistributionOf<TensorAccessorArgs<kFirst>>>;
template <uint32_t kFirst, uint32_t kAddress>
TensorAccessor(TensorBindingToken<kFirst, kAddress>)
    -> TensorAccessor<drypod::DistributionOf<TensorAccessorArgs<kFirst>>>;
