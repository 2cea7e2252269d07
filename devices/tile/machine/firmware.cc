#include "drypod/devices/tile/machine/firmware.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <map>

#include "drypod/devices/tile/machine/finding_collector.h"

namespace drypod::tile {
namespace {

// A circular buffer that starts below this is the first of the program's own.
constexpr uint32_t kLatestFirstBuffer = 0x20000;
constexpr uint32_t kLargestAlignment = 64;
constexpr uint32_t kGoSignal = 3;  // in the go word

[[noreturn]] void refuse(std::string message) {
  throw Fault{FindingKind::kOutOfBounds, std::move(message), "cannot start"};
}

// Pages that nothing has touched stay so.
void clear(std::span<std::byte> bytes) {
  for (std::byte& byte : bytes) {
    if (byte != std::byte{}) byte = {};
  }
}

}  // namespace

template <typename T>
T Firmware::read(uint32_t core, uint64_t address) const {
  if (address + sizeof(T) > geometry_.l1_bytes) refuse("a launch message points outside L1");
  T value;
  std::memcpy(&value, &memory_.bytes(Memory::kL1, core)[address], sizeof value);
  return value;
}

Firmware::Firmware(const Geometry& geometry, ChipMemory memory, const Program& program,
                   std::span<const std::byte> transfers, std::span<std::byte> results)
    : geometry_(geometry),
      map_(firmware_map(geometry)),
      memory_(std::move(memory)),
      cores_(geometry.cores()),
      results_(results) {
  transfer(transfers);
  for (uint32_t core = 0; core < cores_.size(); ++core) plan_core(core, program);
  find_own_buffers();
}

void Firmware::transfer(std::span<const std::byte> transfers) {
  size_t room = results_.size();
  while (transfers.size() >= sizeof(HostTransfer)) {
    HostTransfer next;
    std::memcpy(&next, transfers.data(), sizeof next);
    transfers = transfers.subspan(sizeof next);
    if (next.kind == HostTransfer::kEnd) return;
    const auto [memory, index, address] = next.location;
    std::span<std::byte> bytes = memory_.bytes(memory, index);
    const bool writes = next.kind == HostTransfer::kWrite;
    const bool reads = next.kind == HostTransfer::kRead;
    if (uint64_t{address} + next.bytes > bytes.size() || bytes.empty() ||
        (writes && next.bytes > transfers.size()) || (reads && next.bytes > room)) {
      refuse("a transfer of the host lies outside the chip's memory");
    }
    bytes = bytes.subspan(address, next.bytes);
    if (reads) {
      reads_.emplace_back(bytes);
      room -= bytes.size();
    } else if (writes) {
      std::ranges::copy(transfers.first(bytes.size()), bytes.begin());
      memory_.written(memory, index).add(address, bytes.size());
      transfers = transfers.subspan(bytes.size());
    } else {
      clear(bytes);
    }
  }
}

void Firmware::plan_core(uint32_t index, const Program& program) {
  CorePlan& core = cores_[index];
  core.runs_firmware = true;
  core.low = {.first = sizeof(uint32_t),
              .first_shared = map_.packet_headers,
              .semaphores = {},
              .arguments = {}};
  if (read<uint8_t>(index, map_.go_word + kGoSignal) != abi::kStartKernels) return;

  const auto message = read<abi::LaunchMessage>(index, map_.launch_message);
  const uint32_t base = message.base[0];
  for (uint32_t processor = 0; processor < abi::kProcessors; ++processor) {
    if ((message.enabled >> std::min<uint32_t>(processor, abi::kUnpack) & 1) == 0) continue;
    const auto stub = read<KernelStub>(index, uint64_t{base} + message.code[processor]);
    core.processors[processor].binary = program.binary_named(stub.name());
    core.is_idle = false;
    if (core.processors[processor].binary == nullptr) {
      refuse("a kernel was not built by drypod, or something has overwritten it");
    }
  }
  const uint32_t semaphores = base + message.semaphores[0];
  core.low.arguments = {base, semaphores};
  core.low.semaphores = {semaphores,
                         std::clamp(base + message.buffers, semaphores,
                                    semaphores + abi::kSemaphoreCount * abi::kL1Alignment)};
  plan_buffers(index, message);

  // This has the zeros that kernels copy, the words that stand for streams, and counts of
  // transfers.
  const std::span<std::byte> l1 = memory_.bytes(Memory::kL1, index);
  std::fill(&l1[map_.zeros], &l1[map_.routing_table], std::byte{});
  memory_.written(Memory::kL1, index).add(0, map_.packet_headers);
}

void Firmware::plan_buffers(uint32_t index, const abi::LaunchMessage& message) {
  for (uint64_t rest = message.buffer_mask; rest != 0; rest &= rest - 1) {
    const uint32_t number = std::countr_zero(rest);
    const auto settings = read<abi::BufferSettings>(
        index, uint64_t{message.base[0]} + message.buffers + number * sizeof(abi::BufferSettings));
    if (settings.pages == 0) continue;
    if (uint64_t{settings.address} + settings.bytes > geometry_.l1_bytes) {
      refuse(fmt::format("circular buffer {} lies outside L1", number));
    }
    Image::CircularBuffer& buffer = buffers_.emplace_back();
    buffer.set_index(number);
    buffer.set_address(settings.address);
    buffer.set_pages(settings.pages);
    buffer.set_page_bytes(settings.page_bytes);
    buffer.set_format(abi::kNoFormat);
    cores_[index].buffers.push_back(&buffer);
    cores_[index].allocations.push_back({fmt::format("circular buffer {}", number),
                                         settings.address, settings.address + settings.bytes,
                                         true});
  }
}

// The host does not say which buffers lie over tensors. But it puts the others one after another
// from the bottom of L1, and tensors from the top.
void Firmware::find_own_buffers() {
  std::multimap<uint32_t, uint32_t> ranges;
  for (const CorePlan& core : cores_) {
    for (const Allocation& each : core.allocations) ranges.emplace(each.begin, each.end);
  }
  uint32_t end = 0;
  for (const auto& [begin, own_end] : ranges) {
    if (begin >= (end == 0 ? kLatestFirstBuffer : end + kLargestAlignment)) break;
    end = std::max(end, own_end);
  }

  for (Image::CircularBuffer& buffer : buffers_) {
    if (buffer.address() >= end) buffer.set_tensor("a tensor");
  }
  for (CorePlan& core : cores_) {
    for (Allocation& each : core.allocations) each.is_circular = each.is_bounded = each.begin < end;
    // Of those that share memory, the largest comes last, and so is the one that is found.
    std::ranges::sort(core.allocations, {},
                      [](const Allocation& each) { return std::pair(each.begin, each.end); });
  }
}

void Firmware::finish() {
  for (uint32_t core = 0; core < cores_.size(); ++core) {
    std::byte& signal = memory_.bytes(Memory::kL1, core)[map_.go_word + kGoSignal];
    if (signal != std::byte{abi::kDone}) signal = std::byte{abi::kDone};
  }
  auto next = results_.begin();
  for (const std::span<const std::byte> bytes : reads_) next = std::ranges::copy(bytes, next).out;
  std::fill(next, results_.end(), std::byte{});
}

}  // namespace drypod::tile
