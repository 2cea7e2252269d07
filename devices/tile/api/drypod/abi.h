#pragma once

#include <stdint.h>

// What a compiled kernel and the emulator agree on. This file is compiled for both.
namespace drypod::abi {

// L1 starts at address 0. The part below `kL1Allocatable` belongs to the firmware.
inline constexpr uint32_t kZeros = 0x1000;  // nothing lies below it
inline constexpr uint32_t kZerosBytes = 512;
inline constexpr uint32_t kSemaphores = 0x2000;
inline constexpr uint32_t kSemaphoreCount = 16;
inline constexpr uint32_t kL1Alignment = 16;
inline constexpr uint32_t kPacketHeaders = 0x2400;
inline constexpr uint32_t kPacketHeadersEach = 48;  // of the two data movers
inline constexpr uint32_t kArguments = 0x4000;
inline constexpr uint32_t kArgumentWords = 4096;  // of each of a core's three kernels
inline constexpr uint32_t kL1Allocatable = 0x19000;

// Each processor's own memory: its stack, then its Context, then its globals.
inline constexpr uint32_t kLocalMemory = 0xFFB00000;
inline constexpr uint32_t kContext = kLocalMemory + 0x7000;
inline constexpr uint32_t kGlobals = kLocalMemory + 0x8000;
inline constexpr uint32_t kLocalBytes = 0x10000;
inline constexpr uint32_t kCode = 0xFFC00000;  // can be run, but not read

enum Processor : uint32_t { kBrisc, kNcrisc, kUnpack, kMath, kPack };
inline constexpr uint32_t kProcessors = 5;

inline constexpr uint32_t kMostCircularBuffers = 64;
inline constexpr uint32_t kComputeAddressShift = 4;

// One processor's view of a circular buffer, with the names that kernels use. The compute
// processors count in 16-byte units, and the data movers in bytes.
struct CircularBufferView {
  uint32_t fifo_size;
  uint32_t fifo_limit;
  uint32_t fifo_page_size;
  uint32_t fifo_num_pages;
  uint32_t fifo_rd_ptr;
  uint32_t fifo_wr_ptr;
  uint32_t fifo_wr_tile_ptr;  // where the packer appends, from `fifo_wr_ptr`
};

struct Context {
  Processor processor;
  uint32_t arguments;
  uint32_t common_arguments;
  uint8_t noc[2];  // x, y
  uint8_t logical[2];
  uint8_t relative[2];  // to the corner of the kernel's cores
  CircularBufferView circular_buffers[kMostCircularBuffers];
};

// A NoC address: the local address, then x and y, then a multicast's first x and y.
inline constexpr int kLocalAddressBits = 36;
inline constexpr int kCoordinateBits = 6;

// An `ecall` takes one of these in a7, and the listed arguments from a0. A call for another
// processor's part of a compute operation does nothing.
enum class Call : uint32_t {
  kExit,
  kAssertionFailed,
  kPrint,     // Printed, low word, high word
  kWaitWord,  // address, value, whether more will do

  kReserve,  // circular buffer, pages
  kPush,
  kWaitFront,
  kPop,
  kCanReserve,
  kHasFront,

  kRead,       // NoC address low, high, NocOptions, local address, bytes
  kWrite,      // the same, then a multicast's count of receivers
  kWriteWord,  // as kWrite, with the value for the local address and byte enables for the size
  kIncrement,  // as kWrite, with the amount for the local address
  kBarrier,    // Channel, NocOptions

  kFabricPayload,  // NocOptions, address, bytes
  kFabricHeader,   // NocOptions, address, the connection's step

  kAcquireDst,
  kCommitDst,
  kWaitDst,
  kReleaseDst,
  kPost,     // processor, value
  kReceive,  // processor

  kSetFormat,     // Port, format
  kSetOperation,  // Operation
  kSetPacksRows,  // whether the packer untilizes

  kCopy,        // circular buffer, tile, Dst tile, Broadcast, Transposition
  kCheckPitch,  // row-major buffer, tiled buffer, tiles, those given to the init, whether to tilize
  kTilize,      // circular buffer, first page, tiles in the row, which of them; to Dst tile 0
  kUntilize,    // circular buffer, tiles in the row, which piece of the rows; to Dst tile 0
  kBinary,      // BinaryOptions, two circular buffers, a tile of each, Dst tile
  kMatmul,      // MatmulOptions, two circular buffers, a tile of each, Dst tile, tiles in a row
  kReduce,      // ReduceOptions, two circular buffers, a tile of each, Dst tile
  kTransposeDst,  // Dst tile
  kPackTile,      // PackOptions, Dst tile, circular buffer, page or kAppend
  kPackRows,      // PackOptions, Dst tile, circular buffer, page, column, pitch, rows << 8 | width

  // A value of the vector unit is a Dst tile, or a temporary that lasts until the next kKeep.
  kSplat,  // bits
  kLanes,  // Lane, up to three values
  kKeep,   // Dst tile, value, KeepOptions
  kScan,   // Lane, value, Scan

  // Recordings hold kernels of ttnn, so the numbers of the calls that those make never change:
  // these, and the ones up to kWaitFront.
  kVector = 96,    // a VectorOp or an instruction of the vector unit, and up to four operands
  kDeclareFormat,  // circular buffer, format

  kLibrary = 128,  // the first of the C and compiler support functions, which the linker names
};

// A store here gives an instruction to the coprocessor.
inline constexpr uint32_t kInstructionPort = 0xFFE40000;

// What SFPI needs besides the vector unit's own instructions. Each is the top byte of a word whose
// other bits are given first here.
enum class VectorOp : uint8_t {
  kLoad = 0x70,      // the instruction's fields
  kStore = 0x72,     // the same; value
  kConstant = 0xF0,  // none; bits
  kAssign,           // none; the old value, which the disabled lanes keep, and the new
  kRead,             // register
  kWrite,            // register; value
  kRestrict,         // none; the lanes that stay enabled
  kCompare,          // Comparison; two values
  kSelect,           // none; condition, two values
  kGatherRows,       // which row of each; four values
};
// A value is a float, or an integer with a sign and a magnitude. By rank, -0 is below +0.
enum class Comparison : uint8_t {
  kSameBits,
  kSameValue,
  kLessValue,
  kLessRank,
  kLessSigned,
  kLessUnsigned
};

enum class Printed : uint32_t { kText, kCharacter, kSigned, kUnsigned, kFloat, kStyle, kField };
enum class Style : uint32_t { kBase, kWidth, kPrecision, kFixed };

// What a barrier waits for.
enum class Channel : uint32_t { kReads, kDepartures, kArrivals, kAtomics };

struct NocOptions {
  uint32_t noc : 1;
  uint32_t virtual_channel : 3;
  uint32_t transaction : 4;
  uint32_t by_transaction : 1;  // of a barrier
  uint32_t multicast : 1;
  uint32_t loopback : 1;
  uint32_t posted : 1;  // of a barrier too
  uint32_t one_packet : 1;
  uint32_t lost_state : 1;  // another transfer has changed what its `set_state` call gave
  uint32_t is_write : 1;    // of an increment: it is counted as a write, as one of a stream is
  uint32_t unused : 17;
};

struct Route {
  uint32_t distance : 16;  // in hops, or else a chip
  uint32_t range : 15;     // how many chips from there on
  uint32_t names_chip : 1;
};

struct PacketHeader {
  enum Command : uint8_t { kWrite, kWriteWord, kIncrement, kWriteAndIncrement };

  uint64_t address;
  uint64_t semaphore;
  uint32_t value;
  uint32_t payload_size_bytes;
  struct {
    uint32_t value;  // a Route
  } routing_fields;
  Command command;
  uint8_t unused[3];
};

enum Broadcast : uint32_t { kWhole, kColumn, kRow, kScalar };
enum Transposition : uint32_t { kAsItIs, kSwapFaces, kWithinFaces, kTransposed };
// Each row is folded with those before it. kOnward continues the last scan downwards.
enum Scan : uint32_t { kDownwards, kOnward, kUpwards };
enum Arithmetic : uint32_t { kMultiply, kAdd = 2, kSubtract };
enum Reuse : uint32_t { kNoReuse, kDstIsFirst, kDstIsSecond };
enum Fold : uint32_t { kAlongRows, kAlongColumns, kToScalar, kNoFold };

// Where tiles enter or leave the compute units. Each converts from or to the format that it was
// given.
enum Port : uint32_t { kSourceA, kSourceB, kPacker };
inline constexpr uint32_t kNoFormat = 0xFF;   // of an index with no circular buffer
inline constexpr uint32_t kAnyFormat = 0xFE;  // where releases differ in what a call sets

// What an init prepares math for.
struct Operation {
  enum Kind : uint32_t { kCopy, kTilize, kUntilize, kBinary, kMatmul, kReduce };

  Kind kind : 3;
  Arithmetic op : 2;
  Broadcast broadcast : 2;
  Reuse reuse : 2;
  Transposition transposition : 2;
  uint32_t unused : 21;
};

struct KeepOptions {
  uint32_t holds_floats : 1;
  uint32_t skips_right_faces : 1;
  uint32_t skips_lower_faces : 1;
  uint32_t unused : 29;
};

struct BinaryOptions {
  Arithmetic op : 2;
  Broadcast broadcast : 2;
  Reuse reuse : 2;
  uint32_t accumulate : 1;
  uint32_t row : 5;  // the one that is broadcast
  uint32_t unused : 20;
};

struct MatmulOptions {
  uint32_t rows : 15;  // of the block, in tiles
  uint32_t columns : 16;
  uint32_t transpose : 1;
};

struct ReduceOptions {
  Fold fold : 2;
  uint32_t is_maximum : 1;
  uint32_t unused : 29;
};

struct PackOptions {
  enum Relu : uint32_t { kOff, kAtZero, kAboveThreshold, kUpToThreshold };

  Fold mask : 2;  // zeroes all but the result of such a reduction
  Relu relu : 2;
  uint32_t accumulate : 1;
  uint32_t unused : 11;
  uint32_t threshold : 16;  // a bf16
};
inline constexpr uint32_t kAppend = 0xFFFFFFFF;

// The operations of the vector unit, named as in devices/simd/kernels.h.
// clang-format off
#define DRYPOD_FOR_EACH_LANE(X)                                                                 \
  X(kAddI) X(kSubI) X(kMulI) X(kDivS) X(kRemS) X(kAnd) X(kOr) X(kXor) X(kShl) X(kShrS) X(kShrU) \
  X(kMinS) X(kMaxS) X(kEqI) X(kLtS) X(kLeS) X(kAbsI) X(kSToF) X(kUToF) X(kAddF) X(kSubF)        \
  X(kMulF) X(kDivF) X(kRemF) X(kMinF) X(kMaxF) X(kPow) X(kAtan2) X(kCopySign) X(kEqF) X(kLtF)   \
  X(kLeF) X(kNegF) X(kAbsF) X(kCeil) X(kFloor) X(kTrunc) X(kRoundEven) X(kSqrt) X(kRsqrt)       \
  X(kExp) X(kExp2) X(kExpm1) X(kLog) X(kLog1p) X(kTanh) X(kLogistic) X(kSin) X(kCos) X(kTan)    \
  X(kErf) X(kFToS) X(kFToU) X(kRoundToBf16) X(kSelect)
// clang-format on
#define DRYPOD_ENUMERATOR(name) name,
enum class Lane : uint32_t { DRYPOD_FOR_EACH_LANE(DRYPOD_ENUMERATOR) };
#undef DRYPOD_ENUMERATOR

}  // namespace drypod::abi
