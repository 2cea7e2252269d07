#include "drypod/devices/tile/machine/chip.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <utility>

namespace drypod::tile {
namespace {

constexpr uint64_t kLocalMask = (uint64_t{1} << abi::kLocalAddressBits) - 1;

uint32_t coordinate(uint64_t address, int which) {
  return address >> (abi::kLocalAddressBits + which * abi::kCoordinateBits) &
         ((1U << abi::kCoordinateBits) - 1);
}

// A span that is given backwards wraps round the torus.
bool spans(uint32_t first, uint32_t last, uint32_t value) {
  return first <= last ? value >= first && value <= last : value >= first || value <= last;
}

}  // namespace

void Endpoint::record(const Access& access, const VectorClock& clock) const {
  if (l1 == nullptr) return tensor->record(span, access, clock);
  l1->record(address, span.bytes, access, clock);
}

Chip::Chip(Setup setup) : setup_(std::move(setup)) {
  const ChipMemory& memory = setup_.memory;
  for (uint32_t core = 0; core < geometry().cores(); ++core) {
    const CorePlan& plan = setup_.cores[core];
    const L1& l1 = l1_.emplace_back(ProcessorIndex{setup_.position, static_cast<uint16_t>(core)},
                                    geometry().core_name(core), memory.bytes(Memory::kL1, core),
                                    memory.written(Memory::kL1, core), plan, setup_.findings);
    for (const Allocation& each : plan.allocations) {
      if (each.is_circular && !plan.is_idle) l1.written().remove(each.begin, each.end - each.begin);
    }
    for (uint32_t id = 0; id < abi::kSemaphoreCount; ++id) {
      // Fresh memory is zero already, and a page that is not written costs nothing.
      const std::optional<uint32_t>& value = plan.semaphores[id];
      if (!value || (*value == 0 && !memory.is_kept())) continue;
      l1.put(abi::kSemaphores + id * abi::kL1Alignment, std::as_bytes(std::span(&*value, 1)));
    }
    if (memory.is_kept() && !plan.is_idle && !plan.runs_firmware) {
      std::memset(memory.local_memory(core, 0), 0, abi::kProcessors * abi::kLocalBytes);
    }
  }
  if (memory.is_kept()) {
    const uint32_t banks = geometry().banks.size();
    const uint32_t bytes = geometry().bank_bytes;
    banks_plan_.set_name("DRAM");
    banks_plan_.set_page_bytes(bytes);
    banks_plan_.set_page_stride(bytes);
    banks_plan_.set_pages(banks);
    banks_.emplace(banks_plan_, memory.dram(), banks, true, setup_.findings);
  }
  if (runs_firmware()) return;
  for (int binding = 0; binding < setup_.program.spec().bindings(); ++binding) bind(binding);
}

void Chip::bind(int binding) {
  const KernelSpec& kernel = setup_.program.spec();
  if (kernel.owner_of(binding) != binding) return;
  const Image::Tensor& tensor = setup_.program.tensor(binding);
  const std::span<std::byte> bytes = setup_.bindings[binding].bytes();
  const bool is_operand = kernel.is_operand(binding);
  if (!tensor.in_dram()) {
    if (is_operand) move_pages(binding, bytes, true);
    return;
  }
  if (!is_operand) std::ranges::fill(bytes, std::byte{});
  dram_.emplace_back(tensor, bytes, geometry().banks.size(),
                     !is_operand || kernel.aliases.contains(binding), setup_.findings);
}

void Chip::move_pages(int binding, std::span<std::byte> bytes, bool into_l1) {
  const Image::Tensor& tensor = setup_.program.tensor(binding);
  for (uint32_t page = 0; page < tensor.pages(); ++page) {
    const PagePlace place = place_of_page(tensor, page, geometry());
    const std::span<std::byte> outside = bytes.subspan(size_t{page} * tensor.page_bytes());
    std::byte* const inside = l1_[place.core].bytes().data() + place.address;
    if (into_l1) l1_[place.core].written().add(place.address, tensor.page_bytes());
    std::memcpy(into_l1 ? inside : outside.data(), into_l1 ? outside.data() : inside,
                std::min<size_t>(tensor.page_bytes(), outside.size()));
  }
}

void Chip::save_results() {
  const KernelSpec& kernel = setup_.program.spec();
  if (runs_firmware()) return;
  for (int binding = std::ssize(kernel.operands); binding < kernel.bindings(); ++binding) {
    if (!setup_.program.tensor(binding).in_dram())
      move_pages(binding, setup_.bindings[binding].bytes(), false);
  }
}

std::vector<std::byte> Chip::contents(int binding) {
  const std::span<std::byte> bound = setup_.bindings[binding].bytes();
  std::vector<std::byte> bytes(bound.begin(), bound.end());
  if (!setup_.program.tensor(binding).in_dram()) move_pages(binding, bytes, false);
  return bytes;
}

Endpoint Chip::resolve(uint64_t address, uint32_t bytes, bool writes, ProcessorSite where) {
  const uint32_t x = coordinate(address, 0);
  const uint32_t y = coordinate(address, 1);
  const uint64_t local = address & kLocalMask;
  if (const std::optional<uint32_t> core = geometry().core_at(x, y)) {
    return in_l1(*core, local, bytes, writes, where);
  }
  if (runs_firmware()) {
    const std::optional<Location> at = locate(geometry(), x, y, local);
    if (at && at->memory == Memory::kDram) return in_dram(at->index, at->address, bytes, writes);
  }
  for (uint32_t bank = 0; !runs_firmware() && bank < geometry().banks.size(); ++bank) {
    const Geometry::Bank& place = geometry().banks[bank];
    if (place.x == x && place.y == y) return in_dram(bank, local - place.offset, bytes, writes);
  }
  throw Fault{FindingKind::kBadDevice, "a NoC address names no core or DRAM bank",
              fmt::format("addresses ({},{}) on the NoC", x, y),
              fmt::format("NoC coordinates are not logical ones: core (0,0) is at ({},{})",
                          geometry().noc_x(0), geometry().noc_y(0))};
}

std::optional<uint32_t> Chip::router_at(uint64_t address) const {
  if (!runs_firmware()) return std::nullopt;
  const auto at = locate(geometry(), coordinate(address, 0), coordinate(address, 1), 0);
  return at && at->memory == Memory::kRouter ? std::optional(at->index) : std::nullopt;
}

Endpoint Chip::in_l1(uint32_t core, uint64_t address, uint32_t bytes, bool writes,
                     ProcessorSite where) {
  address &= kLocalMask;
  l1_[core].check(address, bytes, writes, where);
  return {.l1 = &l1_[core],
          .address = static_cast<uint32_t>(address),
          .span = {.bytes = bytes},
          .written = l1_[core].written()};
}

Endpoint Chip::in_dram(uint32_t bank, uint64_t address, uint32_t bytes, bool writes) {
  DramTensor* nearest = nullptr;
  for (DramTensor& tensor : dram_) {
    if (tensor.plan().address() <= address) nearest = &tensor;
  }
  if (banks_ && (nearest == nullptr || address >= nearest->end())) nearest = &*banks_;
  if (nearest == nullptr || address >= geometry().bank_bytes) {
    throw Fault{FindingKind::kOutOfBounds, "a DRAM address lies in no tensor",
                fmt::format("addresses {:#x} in bank {}", address, bank),
                "pass the kernel a tensor's address, as in \"x.address\""};
  }
  const DramTensor::Span span{bank, static_cast<int64_t>(address - nearest->plan().address()),
                              bytes};
  nearest->check(span, writes);
  return {.tensor = nearest,
          .address = static_cast<uint32_t>(address),
          .span = span,
          .written = banks_ && nearest == &*banks_ ? memory().written(Memory::kDram, bank)
                                                   : WrittenLines()};
}

std::vector<uint32_t> Chip::cores_in(uint64_t address, uint32_t noc) const {
  // NoC 1 runs the other way, so its corners come swapped.
  const int first = noc == 0 ? 2 : 0;
  const int last = 2 - first;
  std::vector<uint32_t> cores;
  for (uint32_t core = 0; core < geometry().cores(); ++core) {
    if (spans(coordinate(address, first), coordinate(address, last), geometry().noc_x(core)) &&
        spans(coordinate(address, first + 1), coordinate(address, last + 1),
              geometry().noc_y(core))) {
      cores.push_back(core);
    }
  }
  return cores;
}

void Chip::land(const Endpoint& target, const std::byte* data, const Access& access,
                const VectorClock* clock) const {
  if (target.l1 == nullptr) {
    target.written.add(target.address, target.span.bytes);
    return target.tensor->write(target.span, data);
  }
  const std::span bytes(data, static_cast<size_t>(target.span.bytes));
  if (clock != nullptr && target.is_flag()) {
    target.l1->land_flag(target.address, bytes, *clock, access);
  } else {
    target.l1->put(target.address, bytes);
  }
  setup_.wake(target.l1->core());
}

void Chip::land_increment(const Endpoint& target, uint32_t amount, const Access& access,
                          const VectorClock* clock) const {
  target.l1->land_increment(target.address, amount, clock, access);
  setup_.wake(target.l1->core());
}

}  // namespace drypod::tile
