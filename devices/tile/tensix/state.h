#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "drypod/devices/tile/tensix/configuration.h"
#include "drypod/devices/tile/tensix/dst.h"

namespace drypod::tile::tensix {

// What one thread does and another waits for. Each kind has a run of numbers: one for each bank of
// each source register, or for each semaphore.
enum Event : uint32_t { kFilled = 0, kFreed = 4, kPosted = 8, kTaken = 16, kEvents = 24 };

// The rest of the core, as the coprocessor sees it. Calls are on behalf of the thread that is
// issuing, and may throw.
class Surroundings {
 public:
  struct Bytes {
    const std::byte* data;
    bool is_undefined;  // nothing has written any of them
  };

  virtual ~Surroundings() = default;

  // Of L1.
  virtual Bytes read(uint32_t address, uint32_t bytes, DataFormat format) = 0;
  virtual std::byte* write(uint32_t address, uint32_t bytes, DataFormat format,
                           bool is_undefined) = 0;
  // Of a memory-mapped register.
  virtual void store(uint32_t address, uint32_t value) = 0;

  virtual void signal(uint32_t event) = 0;
  // The thread has gone on, which it could not have before a signal of `event`. It did not need the
  // last `spare` of them.
  virtual void await(uint32_t event, uint32_t spare) = 0;
  // The vector unit reads a programmable constant that this kernel has not set.
  virtual void miss_constant() = 0;
};

// What the units have done since the count was last reset.
struct Usage {
  uint32_t products = 0;  // of 8 by 16 by 16, in all phases
  uint32_t first_phases = 0;
  uint32_t elementwise = 0;  // instructions of the matrix unit
  uint32_t vector = 0;
  uint32_t bytes = 0;  // unpacked or packed
};

// It can return to the value that it last saved.
struct Counter {
  uint32_t value = 0;
  uint32_t saved = 0;

  void set(uint32_t to) { value = saved = to; }
  void advance(uint32_t step, bool from_saved) {
    if (from_saved) return set(saved + step);
    value += step;
  }
};

// Where an unpacker or the packer reads, and where it writes. The X of the output ends the input.
struct AddressCounters {
  enum Axis : uint8_t { kX, kY, kZ, kW };
  using Channel = std::array<Counter, 4>;

  static constexpr std::array<uint32_t, 4> kMasks{0x3FFFF, 0x1FFF, 0xFF, 0xFF};

  uint32_t input(Axis axis) const { return channels[0][axis].value & kMasks[axis]; }
  uint32_t output(Axis axis) const { return channels[1][axis].value & kMasks[axis]; }

  std::array<Channel, 2> channels;
};

// One of the three streams of instructions.
struct Thread {
  static constexpr int kPacker = 2;  // after the two unpackers

  explicit Thread(Architecture architecture) : configuration(architecture) {}

  Configuration configuration;
  std::array<uint32_t, 64> registers{};
  std::array<AddressCounters, 3> addresses;
  // The rows that the matrix and vector units work on.
  std::array<Counter, 2> source_rows;
  Counter dst_row;
  uint32_t phase = 0;
  bool uses_upper_modes = false;

  Usage usage;
  std::string_view wait;  // why it last stalled: "waits for Dst"
};

// SrcA or SrcB. The unpacker fills one bank while the matrix unit reads the other. A cell is the
// top 19 bits of an f32.
struct Source {
  static constexpr uint32_t kRows = 64;

  struct Bank {
    alignas(64) std::array<Row, kRows> rows{};
    DataFormat format = DataFormat::kBFloat16;
    bool is_full = false;     // so it is the matrix unit's
    bool is_awaited = true;   // by the unit that owns it
    bool is_defined = false;  // some of it came from memory that was written
    bool is_undefined = false;
  };

  Bank& filling() { return banks[unpacker_bank]; }
  Bank& in_use() { return banks[matrix_bank]; }

  std::array<Bank, 2> banks;
  uint32_t unpacker_bank = 0;
  uint32_t matrix_bank = 0;
};
enum SourceName : uint8_t { kA, kB };

// The registers that the units share.
struct State {
  State(Architecture architecture, Surroundings& core)
      : architecture(architecture),
        core(core),
        banks{Configuration(architecture), Configuration(architecture)} {}

  const Configuration& settings(const Thread& thread) const {
    return banks[thread.configuration.get(own::kBank)];
  }
  uint32_t dst_row(const Thread& thread, uint32_t offset) const {
    return (offset + thread.dst_row.value + thread.configuration.get(own::kDstOffset) +
            settings(thread).get(shared::kDstBase)) %
           Dst::kRows;
  }
  // Moves the thread's rows on, as one of its eight address modes says.
  void step(Thread& thread, uint32_t mode, bool steps_phase) const;

  // These return false if the thread must wait for the bank.
  bool await_full(Thread& thread, uint32_t source);
  bool await_free(Thread& thread, uint32_t source, uint32_t bank);
  // Gives the unpacker's bank to the matrix unit, or the matrix unit's back.
  void hand_over(uint32_t source, DataFormat format);
  void release(uint32_t source);

  Architecture architecture;
  Surroundings& core;
  std::array<Configuration, 2> banks;
  int64_t version = 0;  // rises whenever they change
  std::array<Source, 2> sources;
  Dst dst;
};

}  // namespace drypod::tile::tensix
