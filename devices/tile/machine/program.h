#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "drypod/core/proto/tile_image.pb.h"
#include "drypod/devices/interface/debug_info.h"
#include "drypod/devices/interface/executable.h"
#include "drypod/devices/tile/api/drypod/abi.h"
#include "drypod/devices/tile/hardware/format.h"
#include "drypod/devices/tile/hardware/geometry.h"
#include "drypod/devices/tile/riscv/instruction.h"

// An image, arranged for running; core/proto/tile_image.proto explains the fields.
namespace drypod::tile {

using proto::tile::Image;
using proto::tile::RuntimeArguments;

struct DecodedBinary {
  std::vector<riscv::Instruction> code;
  std::vector<uint32_t> sites;  // by instruction; 0 where it is in no line of the user's
  std::vector<bool> polls;      // by instruction
  // By instruction, in a kernel of ttnn. Equal names are the same view.
  std::vector<std::string_view> operations;
  std::string globals;
  bool is_shipped = false;  // with ttnn
};

struct Allocation {
  std::string name;
  uint32_t begin = 0;
  uint32_t end = 0;
  bool is_circular = false;
  bool is_bounded = true;  // or else it may be a part of something larger
};

// What the firmware keeps at the bottom of L1.
struct LowMemory {
  struct Range {
    uint32_t begin = 0;
    uint32_t end = 0;

    bool holds(uint32_t address) const { return address >= begin && address < end; }
  };

  uint32_t first = abi::kZeros;  // nothing lies below it
  uint32_t first_shared = 0;     // accesses below it are the firmware's to order
  Range semaphores{abi::kSemaphores, abi::kSemaphores + abi::kSemaphoreCount * abi::kL1Alignment};
  Range arguments{abi::kArguments, abi::kL1Allocatable};
};

struct ProcessorPlan {
  const DecodedBinary* binary = nullptr;  // null if the processor is idle
  // These index the chip's RuntimeArguments.
  int kernel = 0;
  int instance = 0;
  std::array<uint8_t, 2> relative{};
};

struct CorePlan {
  std::array<ProcessorPlan, abi::kProcessors> processors;
  const Image::Kernel* compute = nullptr;
  std::vector<Allocation> allocations;  // in rising order
  std::vector<const Image::CircularBuffer*> buffers;
  std::array<std::optional<uint32_t>, abi::kSemaphoreCount> semaphores;  // their initial values
  LowMemory low;
  bool is_idle = true;
  // Its kernels are built on TT-Metalium's own headers, and drive the hardware's registers.
  bool runs_firmware = false;
};

struct ChipPlan {
  // Decodes a launch's runtime arguments; for the empty string, gives those of the image. Returns
  // nothing if they are malformed, or do not have an entry for each kernel and instance.
  std::optional<RuntimeArguments> decode_arguments(const std::string& encoded) const;

  std::vector<CorePlan> cores;
  RuntimeArguments arguments;  // those of the image
};

class Program final : public devices::Executable {
 public:
  // Throws InputError unless the module is an image for such a chip.
  Program(KernelSpec kernel, const Geometry& geometry);

  const KernelSpec& spec() const override { return kernel_; }
  const devices::DebugInfo& debug_info() const override { return debug_; }
  bool starts_with_barrier() const override { return false; }

  // Why it does not fit the chip. Unless this is empty, it has no tensors and no plans.
  const std::string& shortage() const { return image_.shortage(); }
  const Image::Tensor& tensor(int binding) const { return image_.tensors(binding); }
  // Null if the program is written for a smaller mesh.
  const ChipPlan* plan_for(int position) const;
  // The size of mesh that it is written for, if any.
  std::optional<int> chips() const;

  // A launch of ttnn has no tensors and no plans, and its binaries have names.
  bool is_launch() const { return image_.is_launch(); }
  const DecodedBinary* binary_named(std::string_view name) const;

 private:
  KernelSpec kernel_;
  devices::DebugInfo debug_;
  Image image_;  // the plans point into it
  std::set<std::string, std::less<>> operations_;
  std::vector<DecodedBinary> binaries_;
  std::vector<ChipPlan> chips_;
};

// Moves the runtime arguments out of a chip's kernels.
RuntimeArguments take_arguments(Image::Chip& chip);

// Where a page of a tensor in L1 is.
struct PagePlace {
  uint32_t core;
  int64_t address;
};
PagePlace place_of_page(const Image::Tensor& tensor, uint32_t page, const Geometry& geometry);

}  // namespace drypod::tile
