#include "drypod/devices/tile/machine/chip_memory.h"

#include "drypod/devices/tile/api/drypod/abi.h"

namespace drypod::tile {
namespace {

size_t marks_for(size_t bytes) { return divide_up(bytes, WrittenLines::kLineBytes * 64) * 64; }

size_t bytes_per_core(const Geometry& geometry) {
  return geometry.l1_bytes + abi::kProcessors * abi::kLocalBytes + marks_for(geometry.l1_bytes);
}

}  // namespace

size_t ChipMemory::bytes_for_cores(const Geometry& geometry) {
  return bytes_per_core(geometry) * geometry.cores();
}

size_t ChipMemory::bytes_for_rest(const Geometry& geometry) {
  return geometry.banks.size() * (geometry.bank_bytes + marks_for(geometry.bank_bytes)) +
         kRouters * kRouterBytes;
}

std::span<std::byte> ChipMemory::dram() const {
  return {rest_.get(), is_kept() ? geometry_->banks.size() * geometry_->bank_bytes : 0};
}

std::span<std::byte> ChipMemory::bytes(Memory memory, uint32_t index) const {
  if (memory == Memory::kL1 && index < geometry_->cores()) {
    return {cores_.get() + index * bytes_per_core(*geometry_), geometry_->l1_bytes};
  }
  if (memory == Memory::kDram && is_kept() && index < geometry_->banks.size()) {
    return dram().subspan(size_t{index} * geometry_->bank_bytes, geometry_->bank_bytes);
  }
  if (memory == Memory::kRouter && is_kept() && index < kRouters) {
    return {rest_.get() + bytes_for_rest(*geometry_) - (index + 1) * kRouterBytes, kRouterBytes};
  }
  return {};
}

WrittenLines ChipMemory::written(Memory memory, uint32_t index) const {
  if (memory == Memory::kL1) return {local_memory(index, abi::kProcessors), !is_kept()};
  if (memory != Memory::kDram || !is_kept()) return {};
  return {rest_.get() + dram().size() + index * marks_for(geometry_->bank_bytes), false};
}

std::byte* ChipMemory::local_memory(uint32_t core, uint32_t processor) const {
  return bytes(Memory::kL1, core).data() + geometry_->l1_bytes + processor * abi::kLocalBytes;
}

}  // namespace drypod::tile
