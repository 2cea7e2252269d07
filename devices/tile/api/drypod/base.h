#pragma once

// What every kernel sees: arguments, formats, circular buffers and constants. The tables in
// `drypod::generated` are written for each kernel, and come before this file.

#include "drypod/call.h"

#define ALWI DRYPOD_API
#define FORCE_INLINE DRYPOD_API
#define TT_KERNEL static
#define tt_l1_ptr
#define tt_reg_ptr
#define KERNEL_BUILD 1
#define COORDINATE_VIRTUALIZATION_ENABLED 1
#define NUM_NOCS 2
#define L1_ALIGNMENT 16
#define LOG_BASE_2_OF_L1_ALIGNMENT 4
#define NOC_L1_READ_ALIGNMENT_BYTES L1_ALIGNMENT
#define NOC_L1_WRITE_ALIGNMENT_BYTES L1_ALIGNMENT
#define NOC_DRAM_READ_ALIGNMENT_BYTES DRAM_ALIGNMENT
#define NOC_DRAM_WRITE_ALIGNMENT_BYTES L1_ALIGNMENT
#define MEM_ZEROS_BASE ::drypod::abi::kZeros
#define MEM_ZEROS_SIZE ::drypod::abi::kZerosBytes

#define WAYPOINT(...)
#define WATCHER_RING_BUFFER_PUSH(...)
#define DeviceZoneScopedN(...)
#define DeviceZoneScopedSumN1(...)
#define DeviceZoneScopedSumN2(...)
#define DeviceTimestampedData(...)
#define DeviceRecordEvent(...)

// As on the hardware, assertions are off unless the watcher is on.
#ifdef WATCHER_ENABLED
#define ASSERT(condition, ...) \
  ((condition) ? void() : void(::drypod::call(::drypod::abi::Call::kAssertionFailed)))
#else
#define ASSERT(...) void()
#endif

using uint = unsigned int;
namespace std {
using ::int16_t, ::int32_t, ::int64_t, ::int8_t, ::ptrdiff_t, ::size_t;
using ::uint16_t, ::uint32_t, ::uint64_t, ::uint8_t, ::uintptr_t;
}  // namespace std

enum class DataFormat : uint8_t {
  Float32 = 0,
  Float16 = 1,
  Bfp8 = 2,
  Bfp4 = 3,
  Tf32 = 4,
  Float16_b = 5,
  Bfp8_b = 6,
  Bfp4_b = 7,
  Int32 = 8,
  UInt16 = 9,
  Lf8 = 10,
  Bfp2 = 11,
  Int8 = 14,
  Bfp2_b = 15,
  UInt32 = 24,
  Fp8_e4m3 = 26,
  UInt8 = 30,
  Invalid = 0xff,
};

enum class ProgrammableCoreType : uint8_t { TENSIX, ACTIVE_ETH, IDLE_ETH };

constexpr uint32_t INVALID = 0;
constexpr uint32_t VALID = 1;

namespace tt {

#define DRYPOD_TEN(prefix)                                                                \
  prefix##0, prefix##1, prefix##2, prefix##3, prefix##4, prefix##5, prefix##6, prefix##7, \
      prefix##8, prefix##9
#define DRYPOD_EIGHT(prefix, first) \
  prefix##0 = first, prefix##1, prefix##2, prefix##3, prefix##4, prefix##5, prefix##6, prefix##7
// clang-format off
enum CBIndex : uint8_t {
  DRYPOD_TEN(c_), DRYPOD_TEN(c_1), DRYPOD_TEN(c_2), DRYPOD_TEN(c_3), DRYPOD_TEN(c_4),
  DRYPOD_TEN(c_5), c_60, c_61, c_62, c_63, SIZE = NUM_CIRCULAR_BUFFERS,
};
enum CB : uint8_t {
  DRYPOD_EIGHT(c_in, 0), DRYPOD_EIGHT(dataflow, 8), DRYPOD_EIGHT(c_out, 16),
  DRYPOD_EIGHT(c_intermed, 24),
};
// clang-format on

namespace constants {
constexpr uint32_t TILE_HEIGHT = 32, TILE_WIDTH = 32, TILE_HW = 1024;
constexpr uint32_t FACE_HEIGHT = 16, FACE_WIDTH = 16, FACE_HW = 256;
constexpr uint32_t BFLOAT8_B_TILE_HW = 1088, BFLOAT4_B_TILE_HW = 576, MAX_DST_SIZE = 16;
}  // namespace constants

namespace tt_metal {
enum class BufferType { DRAM, L1, SYSTEM_MEMORY, L1_SMALL, TRACE };
enum class ShardOrientation { ROW_MAJOR, COL_MAJOR };
enum class TensorMemoryLayout {
  INTERLEAVED,
  SINGLE_BANK,
  HEIGHT_SHARDED,
  WIDTH_SHARDED,
  BLOCK_SHARDED,
  ND_SHARDED,
};
}  // namespace tt_metal

}  // namespace tt

// Older compute kernels are written as `namespace NAMESPACE { void MAIN {...} }`.
namespace drypod_kernel {}
#define NAMESPACE drypod_kernel
#define MAIN kernel_main()

namespace ckernel {

enum DstSync : uint8_t { SyncHalf, SyncFull };
enum ThreadId { BriscThreadId, UnpackThreadId, MathThreadId, PackThreadId };

DRYPOD_API void mailbox_write(uint8_t to, uint32_t value) {
  drypod::call(drypod::abi::Call::kPost, to == BriscThreadId ? drypod::abi::kBrisc : to + 1, value);
}
DRYPOD_API uint32_t mailbox_read(uint8_t from) {
  return drypod::call(drypod::abi::Call::kReceive,
                      from == BriscThreadId ? drypod::abi::kBrisc : from + 1);
}

// Stores are over when they are made, so this is a plain load.
template <typename T>
DRYPOD_API T load_blocking(const volatile T* word) {
  return *const_cast<const T*>(word);
}

}  // namespace ckernel

#ifdef COMPILE_FOR_TRISC
using namespace ckernel;
constexpr bool DST_ACCUM_MODE = drypod::generated::kWideDst;
constexpr bool APPROX = drypod::generated::kApproximate;
#define DST_SYNC_MODE static_cast<::ckernel::DstSync>(::drypod::generated::kFullSync)
constexpr uint32_t cb_addr_shift = drypod::abi::kComputeAddressShift;
#else
constexpr uint32_t cb_addr_shift = 0;
#endif

// Arguments.

namespace drypod {

template <uint32_t kIndex>
constexpr uint32_t compile_time_argument() {
  static_assert(kIndex < generated::kArgumentCount,
                "the kernel reads more compile-time arguments than the program gives it");
  return generated::kArguments[kIndex];
}

uint32_t the_program_gives_no_compile_time_argument_of_this_name();

constexpr uint32_t named_argument(const char* name) {
  for (uint32_t i = 0; generated::kArgumentNames[i]; ++i) {
    if (__builtin_strcmp(generated::kArgumentNames[i], name) == 0) {
      return generated::kNamedArguments[i];
    }
  }
  return the_program_gives_no_compile_time_argument_of_this_name();
}

struct CompileTimeArguments {
  constexpr size_t size() const { return generated::kArgumentCount; }
  constexpr const uint32_t& operator[](size_t i) const { return generated::kArguments[i]; }
  constexpr const uint32_t* data() const { return generated::kArguments; }
};

}  // namespace drypod

#define get_compile_time_arg_val(index) ::drypod::compile_time_argument<(index)>()
constexpr drypod::CompileTimeArguments kernel_compile_time_args;
constexpr uint32_t get_named_compile_time_arg_val(const char* name) {
  return drypod::named_argument(name);
}

DRYPOD_API uint32_t get_arg_addr(int index) { return drypod::context().arguments + 4 * index; }
DRYPOD_API uint32_t get_common_arg_addr(int index) {
  return drypod::context().common_arguments + 4 * index;
}
template <typename T>
DRYPOD_API T get_arg_val(int index) {
  return *reinterpret_cast<T*>(get_arg_addr(index));
}
template <typename T>
DRYPOD_API T get_common_arg_val(int index) {
  return *reinterpret_cast<T*>(get_common_arg_addr(index));
}

namespace experimental {
template <typename T>
struct CtaVal {
  T value;
};
template <typename T>
struct RtaArg {
  uint32_t byte_offset;
};
template <typename T>
constexpr T get_arg(CtaVal<T> argument) {
  return argument.value;
}
template <typename T>
DRYPOD_API T get_arg(RtaArg<T> argument) {
  return get_arg_val<T>(argument.byte_offset / 4);
}
}  // namespace experimental

DRYPOD_API uint32_t get_vararg(uint32_t index) { return get_arg_val<uint32_t>(index); }
DRYPOD_API uint32_t get_common_vararg(uint32_t index) {
  return get_common_arg_val<uint32_t>(index);
}

// A tensor that the program binds by name: where its accessor's arguments and its address are.
template <uint32_t kFirstArgument, uint32_t kAddressArgument>
struct TensorBindingToken {};

namespace dfb {
enum class AccessPattern : uint8_t { UNKNOWN };
}  // namespace dfb

template <dfb::AccessPattern = dfb::AccessPattern{}, dfb::AccessPattern = dfb::AccessPattern{}>
struct DFBBindingToken {
  uint16_t id;
  constexpr operator uint32_t() const { return id; }
};

struct ScratchpadBindingToken {
  uint32_t address;
  uint32_t bytes;
};

// The core.

inline uint8_t my_x[NUM_NOCS];
inline uint8_t my_y[NUM_NOCS];
DRYPOD_API uint8_t get_absolute_logical_x() { return drypod::context().logical[0]; }
DRYPOD_API uint8_t get_absolute_logical_y() { return drypod::context().logical[1]; }
DRYPOD_API uint8_t get_relative_logical_x() { return drypod::context().relative[0]; }
DRYPOD_API uint8_t get_relative_logical_y() { return drypod::context().relative[1]; }
DRYPOD_API void invalidate_l1_cache() { asm volatile("" ::: "memory"); }

template <ProgrammableCoreType = ProgrammableCoreType::TENSIX>
DRYPOD_API uint32_t get_semaphore(uint32_t id) {
  return drypod::abi::kSemaphores + id * L1_ALIGNMENT;
}

// Circular buffers.

using LocalCBInterface = drypod::abi::CircularBufferView;
DRYPOD_API LocalCBInterface& get_local_cb_interface(uint32_t cb) {
  return drypod::context().circular_buffers[cb];
}

#define DRYPOD_CB_CALL(Result, name, number)                                        \
  DRYPOD_API Result name(uint32_t cb, uint32_t pages) {                             \
    return static_cast<Result>(drypod::call(drypod::abi::Call::number, cb, pages)); \
  }
DRYPOD_CB_CALL(void, cb_reserve_back, kReserve)
DRYPOD_CB_CALL(void, cb_push_back, kPush)
DRYPOD_CB_CALL(void, cb_wait_front, kWaitFront)
DRYPOD_CB_CALL(void, cb_pop_front, kPop)
DRYPOD_CB_CALL(bool, cb_pages_reservable_at_back, kCanReserve)
DRYPOD_CB_CALL(bool, cb_pages_available_at_front, kHasFront)

inline constexpr auto& unpack_src_format = drypod::generated::kFormats;
inline constexpr auto& unpack_dst_format = drypod::generated::kUnpackedFormats;
inline constexpr auto& pack_src_format = drypod::generated::kFormats;
inline constexpr auto& pack_dst_format = drypod::generated::kFormats;
inline constexpr auto& unpack_tile_size = drypod::generated::kTileBytes;
inline constexpr auto& pack_tile_size = drypod::generated::kTileBytes;

namespace drypod {
// A table by circular buffer of something that is the same for all, as tiles have one shape.
struct Uniform {
  uint8_t value;
  constexpr uint8_t operator[](uint32_t /*cb*/) const { return value; }
};
}  // namespace drypod
#define DRYPOD_TILE_SHAPE(name, value) \
  inline constexpr drypod::Uniform unpack_##name{value}, pack_##name{value};
DRYPOD_TILE_SHAPE(tile_r_dim, 32)
DRYPOD_TILE_SHAPE(tile_c_dim, 32)
DRYPOD_TILE_SHAPE(tile_num_faces, 4)
DRYPOD_TILE_SHAPE(tile_face_r_dim, 16)
DRYPOD_TILE_SHAPE(num_faces_r_dim, 2)
DRYPOD_TILE_SHAPE(num_faces_c_dim, 2)
DRYPOD_TILE_SHAPE(partial_face, 0)
DRYPOD_TILE_SHAPE(narrow_tile, 0)

constexpr int32_t get_tile_size(int32_t cb) { return unpack_tile_size[cb]; }
constexpr uint32_t get_tile_hw(int32_t /*cb*/) { return tt::constants::TILE_HW; }
constexpr uint32_t get_tile_num_faces(int32_t /*cb*/) { return 4; }
constexpr DataFormat get_dataformat(int32_t cb) {
  return static_cast<DataFormat>(unpack_src_format[cb]);
}

// Small helpers.

constexpr uint32_t align(uint32_t address, uint32_t alignment) {
  return (address + alignment - 1) / alignment * alignment;
}
constexpr uint32_t align_power_of_2(uint32_t address, uint32_t alignment) {
  return (address + alignment - 1) & ~(alignment - 1);
}
constexpr bool is_power_of_2(uint32_t n) { return n != 0 && (n & (n - 1)) == 0; }
constexpr uint32_t mulsi3(uint32_t a, uint32_t b) { return a * b; }
template <uint32_t kDivisor>
constexpr uint32_t udivsi3_const_divisor(uint32_t n) {
  return n / kDivisor;
}
template <uint32_t kDivisor>
constexpr uint32_t umodsi3_const_divisor(uint32_t n) {
  return n % kDivisor;
}
