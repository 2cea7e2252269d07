#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "drypod/devices/interface/device.h"
#include "drypod/devices/tile/api/drypod/abi.h"
#include "drypod/devices/tile/hardware/format.h"
#include "drypod/devices/tile/hardware/geometry.h"
#include "drypod/devices/tile/riscv/instruction.h"

// An image, arranged for running; core/proto/tile_image.proto explains the fields.
namespace drypod::tile {

struct Binary {
  std::vector<riscv::Instruction> code;
  std::vector<uint32_t> sites;  // by instruction; 0 where it is in no line of the user's
  std::vector<bool> polls;      // by instruction
  std::string globals;
};

struct Tensor {
  std::string name;
  bool in_dram = false;
  uint32_t address = 0;
  uint32_t page_bytes = 0;
  uint32_t page_stride = 0;
  uint32_t pages = 0;
  std::vector<uint32_t> shard_cores;
  uint32_t pages_across = 0;
  uint32_t shard_rows = 0;
  uint32_t shard_columns = 0;
};

struct Allocation {
  std::string name;
  uint32_t begin = 0;
  uint32_t end = 0;
  bool is_circular = false;
};

struct BufferPlan {
  uint32_t index = 0;
  uint32_t address = 0;
  uint32_t page_bytes = 0;
  uint32_t pages = 0;
  Format format = Format::kFloat32;
  std::string tensor;
  uint32_t tensor_width = 0;
  bool tensor_is_tiled = false;
};

struct ComputeConfig {
  int fidelity_phases = 4;
  bool wide_dst = false;
  bool full_sync = false;
  bool precise_block_floats = false;
  uint64_t lossless_buffers = 0;
};

// The runtime arguments of one kernel of a chip.
struct KernelArguments {
  std::vector<uint32_t> common;
  std::vector<std::vector<uint32_t>> by_instance;
};

struct ProcessorPlan {
  const Binary* binary = nullptr;  // null if the processor is idle
  // These index the chip's KernelArguments.
  int kernel = 0;
  int instance = 0;
  std::array<uint8_t, 2> relative{};
};

struct CorePlan {
  std::array<ProcessorPlan, abi::kProcessors> processors;
  std::optional<ComputeConfig> compute;
  std::vector<Allocation> allocations;  // in rising order
  std::vector<BufferPlan> buffers;
  std::array<std::optional<uint32_t>, abi::kSemaphoreCount> semaphores;  // their initial values
  bool is_idle = true;
};

struct ChipPlan {
  // Decodes a launch's runtime arguments; for the empty string, gives those of the image. Returns
  // nothing if they are malformed, or do not have an entry for each kernel and instance.
  std::optional<std::vector<KernelArguments>> decode_arguments(const std::string& encoded) const;

  std::vector<CorePlan> cores;
  std::vector<KernelArguments> arguments;  // those of the image
};

class Program final : public devices::Executable {
 public:
  // Throws InputError unless the module is an image for such a chip.
  Program(KernelSpec kernel, const Geometry& geometry);

  const KernelSpec& spec() const override { return kernel_; }
  const devices::DebugInfo& debug_info() const override { return debug_; }
  bool starts_with_barrier() const override { return false; }

  // Why it does not fit the chip. Unless this is empty, it has no tensors and no plans.
  const std::string& shortage() const { return shortage_; }
  // By binding.
  const std::vector<Tensor>& tensors() const { return tensors_; }
  // Null if the program is written for a smaller mesh.
  const ChipPlan* plan_for(int position) const;
  // The size of mesh that it is written for, if any.
  std::optional<int> chips() const;

 private:
  KernelSpec kernel_;
  devices::DebugInfo debug_;
  std::string shortage_;
  std::vector<Binary> binaries_;
  std::vector<Tensor> tensors_;
  std::vector<ChipPlan> chips_;
  bool is_by_position_ = false;
};

// Where a page of a tensor in L1 is.
struct PagePlace {
  uint32_t core;
  int64_t address;
};
PagePlace place_of_page(const Tensor& tensor, uint32_t page, const Geometry& geometry);

}  // namespace drypod::tile
