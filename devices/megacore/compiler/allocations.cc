#include "drypod/devices/megacore/compiler/allocations.h"

#include <algorithm>

#include "drypod/core/base/error.h"

namespace drypod::megacore {
namespace {

using devices::MemoryScope;

constexpr double kMostElements = 0x1p44;

// A lower bound: the hardware may also add rows, by an amount that depends on the layout that it
// picks.
int64_t bytes_in_vmem(const mosaic::Type& type) {
  return padded_elements(type.shape) * std::max(bit_width(type.element), 2) / 8;
}

void require_static(const std::string& name, const Dims& shape) {
  double elements = 1;
  for (const int64_t size : shape) elements *= size < 0 ? kMostElements : static_cast<double>(size);
  if (elements >= kMostElements) throw InputError(name + " has a dynamic or absurd shape");
}

// Whether any block of that shape is one run of its array's bytes.
bool is_contiguous(const Dims& block, const Dims& array) {
  int d = block.size() - 1;
  while (d > 0 && block[d] == array[d]) --d;
  return std::all_of(block.begin(), block.begin() + std::max(d, 0),
                     [](int64_t size) { return size == 1; });
}

}  // namespace

Allocations::Allocations(Executable& executable, Program& program)
    : executable_(executable), program_(program) {
  add_semaphores(
      "the barrier semaphore", {},
      executable.kernel.collective_id ? devices::Lifetime::kExecution : devices::Lifetime::kKernel);
}

int32_t Allocations::add_binding(std::string name, ElementType type, const Dims& shape,
                                 int binding) {
  executable_.debug.buffers.push_back({std::move(name), type, shape, MemoryScope::kChip});
  executable_.placements.push_back({.binding = binding});
  return static_cast<int32_t>(executable_.placements.size()) - 1;
}

int32_t Allocations::add_buffer(std::string name, const mosaic::Type& type, int copies) {
  require_static(name, type.shape);
  const MemoryScope scope =
      type.space == mosaic::Space::kHbm ? MemoryScope::kChip : MemoryScope::kCore;
  int64_t& extent = scope == MemoryScope::kCore ? program_.core_bytes : executable_.chip_bytes;
  executable_.debug.buffers.push_back({.name = std::move(name),
                                       .type = type.element,
                                       .shape = type.shape,
                                       .scope = scope,
                                       .kind = program_.kind});
  executable_.placements.push_back({.offset = extent});
  extent += round_up(type.bytes(), kCacheLine);

  if (type.space == mosaic::Space::kVmem) in_use_.vmem_bytes += copies * bytes_in_vmem(type);
  if (type.space == mosaic::Space::kSmem) in_use_.smem_bytes += copies * type.bytes();
  program_.needs.include(in_use_);
  return static_cast<int32_t>(executable_.placements.size()) - 1;
}

int32_t Allocations::add_semaphores(std::string name, const mosaic::Type& type,
                                    devices::Lifetime lifetime) {
  require_static(name, type.shape);
  const int32_t first = executable_.debug.semaphore_count();
  if (first + type.shape.product() > INT32_MAX) throw InputError(name + " is absurdly large");
  executable_.debug.semaphores.push_back(
      {std::move(name), type.shape, first, type.counts_bytes, lifetime});
  in_use_.semaphores += type.shape.product();
  program_.needs.include(in_use_);
  return static_cast<int32_t>(executable_.debug.semaphores.size()) - 1;
}

void Allocations::finish() {
  std::vector<devices::BufferInfo>& buffers = executable_.debug.buffers;
  for (const auto& [buffer, semaphores] : dmas_) {
    buffers[buffer].moved = true;
    buffers[buffer].exposed |= executable_.debug.semaphores[semaphores].shared;
  }
  for (Window& window : program_.windows) {
    const devices::BufferInfo& block = buffers[window.buffer];
    devices::BufferInfo& array = buffers[window.array];
    const bool is_aliased =
        executable_.kernel.aliases.contains(*executable_.placements[window.array].binding);
    array.written |= window.is_written_back;
    array.moved |= is_aliased;
    window.may_stay_in_place = is_contiguous(block.shape, array.shape) && !is_aliased &&
                               !window.reloads && window.is_output == window.is_written_back &&
                               !(block.written && (block.exposed || !window.is_output));
  }
}

}  // namespace drypod::megacore
