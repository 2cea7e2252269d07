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

// Sets a flag on all that are linked, through any number of links, to one that has it.
template <typename Info>
void spread(std::vector<Info>& infos, const auto& links, bool Info::* flag) {
  for (bool has_changed = true; std::exchange(has_changed, false);) {
    for (const auto& [first, second] : links) {
      if (infos[first].*flag == infos[second].*flag) continue;
      infos[first].*flag = infos[second].*flag = has_changed = true;
    }
  }
}

}  // namespace

Allocations::Allocations(Executable& executable, Program& program)
    : executable_(executable), program_(program) {
  add_semaphores(
      "the barrier semaphore", {},
      executable.kernel.collective_id ? devices::Lifetime::kExecution : devices::Lifetime::kKernel);
}

int32_t Allocations::add_binding(std::string name, ElementType type, const Dims& shape, int binding,
                                 bool is_per_core) {
  executable_.debug.buffers.push_back(
      {std::move(name), type, shape, is_per_core ? MemoryScope::kCore : MemoryScope::kChip});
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

void Allocations::link(int32_t first, int32_t second, bool are_semaphores) {
  if (!are_semaphores &&
      executable_.debug.buffers[first].type != executable_.debug.buffers[second].type) {
    throw InputError("it chooses between buffers of different types");
  }
  (are_semaphores ? linked_semaphores_ : linked_buffers_).emplace_back(first, second);
}

void Allocations::finish() {
  // Other kernels signal these, and the order of this one's waits is checked against theirs.
  for (devices::SemaphoreInfo& array : executable_.debug.semaphores) {
    array.shared |= executable_.kernel.has_communication && !array.counts_bytes &&
                    array.lifetime != devices::Lifetime::kKernel;
  }
  spread(executable_.debug.semaphores, linked_semaphores_, &devices::SemaphoreInfo::shared);

  std::vector<devices::BufferInfo>& buffers = executable_.debug.buffers;
  for (const auto& [buffer, semaphores] : dmas_) {
    buffers[buffer].moved = true;
    buffers[buffer].exposed |= executable_.debug.semaphores[semaphores].shared;
  }
  using Info = devices::BufferInfo;
  for (const auto flag : {&Info::written, &Info::moved, &Info::exposed, &Info::is_annotated}) {
    spread(buffers, linked_buffers_, flag);
  }
  for (Window& window : program_.windows) {
    Info& block = buffers[window.buffer];
    Info& array = buffers[window.array];
    array.written |= window.is_written_back;
    array.moved |= window.is_aliased || (window.is_output && window.indexes_elements);
    window.may_stay_in_place = is_contiguous(block.shape, array.shape) && !array.moved &&
                               !window.reloads && window.is_output == window.is_written_back &&
                               !(block.written && (block.exposed || !window.is_output));
    block.written |= block.moved;  // by the pipeline, while a DMA may be using it
    if (window.second_buffer) buffers[*window.second_buffer] = block;
  }
}

}  // namespace drypod::megacore
