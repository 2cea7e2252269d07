#include "drypod/devices/megacore/compiler/allocations.h"

#include <algorithm>

#include "drypod/core/base/error.h"

namespace drypod::megacore {
namespace {

using devices::MemoryScope;

constexpr double kMostElements = 0x1p44;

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

Allocations::Allocations(Executable& executable) : executable_(executable) {
  executable.debug.semaphores.push_back({.name = "the barrier semaphore",
                                         .lifetime = executable.kernel.collective_id
                                                         ? devices::Lifetime::kExecution
                                                         : devices::Lifetime::kKernel});
}

void Allocations::begin(Program& program) { programs_.push_back(&program); }

CoreKind Allocations::owner_of(const mosaic::Type& type) const {
  if (type.space == mosaic::Space::kHbm) return CoreKind::kMain;
  if (type.space == mosaic::Space::kSharedVmem) return CoreKind::kSparseVector;
  return type.owner.value_or(programs_.back()->kind);
}

devices::BufferInfo Allocations::describe(std::string name, const mosaic::Type& type) const {
  const CoreKind kind = owner_of(type);
  const bool is_private = kind != CoreKind::kMain && type.space != mosaic::Space::kSharedVmem;
  const MemoryScope on_core = is_private ? MemoryScope::kSubcore : MemoryScope::kCore;
  return {.name = std::move(name),
          .type = type.element,
          .shape = type.shape,
          .scope = type.space == mosaic::Space::kHbm ? MemoryScope::kChip : on_core,
          .kind = kind};
}

int32_t Allocations::add_binding(std::string name, const mosaic::Type& type, const Dims& shape,
                                 int binding, bool is_on_core) {
  mosaic::Type array = type;
  array.shape = shape;
  if (!is_on_core) {
    array.space = mosaic::Space::kHbm;
  } else if (array.space == mosaic::Space::kHbm) {
    array.space = mosaic::Space::kVmem;
  }
  executable_.debug.buffers.push_back(describe(std::move(name), array));
  executable_.placements.push_back(
      {.binding = binding, .is_in_smem = array.space == mosaic::Space::kSmem});
  return static_cast<int32_t>(executable_.placements.size()) - 1;
}

int32_t Allocations::add_buffer(std::string name, const mosaic::Type& type) {
  require_static(name, type.shape);
  const devices::BufferInfo& info =
      executable_.debug.buffers.emplace_back(describe(std::move(name), type));
  int64_t& extent = executable_.scratch_bytes[{info.scope, info.kind}];
  executable_.placements.push_back(
      {.offset = extent, .is_in_smem = type.space == mosaic::Space::kSmem});
  extent += round_up(type.bytes(), kCacheLine);
  return static_cast<int32_t>(executable_.placements.size()) - 1;
}

int32_t Allocations::built_in_semaphore(std::optional<int32_t>& array, const char* name,
                                        bool counts_bytes) {
  if (!array)
    array = add_semaphores(name, {.counts_bytes = counts_bytes}, devices::Lifetime::kKernel);
  return *array;
}

void Allocations::note_dma(int32_t buffer, int32_t semaphores) {
  devices::BufferInfo& info = executable_.debug.buffers[buffer];
  info.exposed |= info.is_on_core() && info.kind != program().kind;
  dmas_.emplace_back(buffer, semaphores);
}

int32_t Allocations::add_semaphores(std::string name, const mosaic::Type& type,
                                    devices::Lifetime lifetime) {
  require_static(name, type.shape);
  const int32_t first = executable_.debug.semaphore_count();
  if (first + type.shape.product() > INT32_MAX) throw InputError(name + " is absurdly large");
  executable_.debug.semaphores.push_back(
      {std::move(name), type.shape, first, type.counts_bytes, lifetime});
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
  for (const auto flag : {&Info::written, &Info::moved, &Info::exposed, &Info::is_annotated,
                          &Info::is_in_parallel_loop, &Info::is_reinterpreted}) {
    spread(buffers, linked_buffers_, flag);
  }
  for (Program* const program : programs_) {
    for (Window& window : program->windows) finish(window);
  }
}

void Allocations::finish(Window& window) {
  std::vector<devices::BufferInfo>& buffers = executable_.debug.buffers;
  devices::BufferInfo& block = buffers[window.buffer];
  devices::BufferInfo& array = buffers[window.array];
  array.written |= window.is_written_back;
  array.moved |= window.is_aliased || (window.is_output && window.indexes_elements);
  window.may_stay_in_place = is_contiguous(block.shape, array.shape) && !array.moved &&
                             !window.reloads && window.is_output == window.is_written_back &&
                             !(block.written && (block.exposed || !window.is_output));
  window.may_be_view = !window.is_output && block.kind == CoreKind::kMain && !array.moved &&
                       !array.written && block.type == array.type && !block.written &&
                       !block.moved && !block.is_annotated && !block.is_reinterpreted;
  block.written |= block.moved;  // by the pipeline, while a DMA may be using it
  if (window.second_buffer) buffers[*window.second_buffer] = block;
}

}  // namespace drypod::megacore
