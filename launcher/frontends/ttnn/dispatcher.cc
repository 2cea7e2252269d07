#include "drypod/launcher/frontends/ttnn/dispatcher.h"

#include <algorithm>
#include <bit>
#include <future>

#include "drypod/core/base/error.h"
#include "drypod/devices/tile/compiler/stand_in.h"

namespace drypod::launcher {
namespace {

using tile::HostTransfer;
using tile::Memory;

constexpr size_t kMostWaitingBytes = 32 << 20;
constexpr size_t kMostRecent = 512;
// In each bank or core. A window doubles for as long as the host reads on.
constexpr uint32_t kFirstWindow = 4 << 10;
constexpr uint32_t kLargestWindow = 1 << 20;

ArraySpec array_of(size_t bytes) { return {ElementType::kI8, {static_cast<int64_t>(bytes)}}; }

// A kernel is compiled for the size of its operand, so there are few sizes.
size_t padded(size_t bytes) {
  constexpr size_t kStep = 1 << 20;
  return bytes < kStep ? std::bit_ceil(bytes + 1) : tile::divide_up(bytes, kStep) * kStep;
}

}  // namespace

Dispatcher::Dispatcher(scheduler::Cluster& cluster, const tile::Geometry& geometry,
                       std::filesystem::path folder)
    : cluster_(cluster),
      geometry_(geometry),
      folder_(std::move(folder)),
      chips_(cluster.pod().devices()) {}

void Dispatcher::set_operation(std::string name, Stack callers) {
  finish_launches();
  name_ = std::move(name);
  callers_ = std::move(callers);
}

void Dispatcher::add(ChipId chip, const HostTransfer& transfer, std::span<const std::byte> data) {
  std::string& transfers = chips_[chip].transfers;
  transfers.append(reinterpret_cast<const char*>(&transfer), sizeof transfer);
  transfers.append(reinterpret_cast<const char*>(data.data()), data.size());
}

void Dispatcher::write(ChipId chip, tile::Location at, std::span<const std::byte> data) {
  Chip& own = chips_[chip];
  // The host gives each core its launch message and its signal in turn, so a write to the mailbox
  // of a core that has no launch yet is still part of this one.
  const bool is_of_launch = at.memory == Memory::kL1 && !own.cores.contains(at.index) &&
                            at.address < firmware_map(geometry_).zeros;
  if (!own.cores.empty() && !is_of_launch) finish_launches();
  if (own.cores.empty() && own.transfers.size() > kMostWaitingBytes)
    run({part_for(chip, {}, false)});
  add(chip, {HostTransfer::kWrite, at, static_cast<uint32_t>(data.size())}, data);
  own.fetched = {};
}

void Dispatcher::clear(ChipId chip, tile::Location at, uint32_t bytes) {
  add(chip, {HostTransfer::kClear, at, bytes});
}

void Dispatcher::launch(ChipId chip, uint32_t core, const std::vector<std::string>& binaries) {
  chips_[chip].cores.insert(core);
  chips_[chip].binaries.insert(binaries.begin(), binaries.end());
}

void Dispatcher::read(ChipId chip, tile::Location at, std::span<std::byte> data) {
  if (open_trace_) throw InputError("a tensor cannot be read while a trace is being captured");
  finish_launches();
  const Window& window = chips_[chip].fetched;
  if (at.memory != window.memory || at.address < window.address ||
      at.address + data.size() > uint64_t{window.address} + window.bytes) {
    fetch(chip, at, data.size());
  }
  std::copy_n(window.data.data() + size_t{at.index} * window.bytes + (at.address - window.address),
              data.size(), data.begin());
}

void Dispatcher::fetch(ChipId chip, tile::Location at, uint32_t bytes) {
  Window& window = chips_[chip].fetched;
  const bool in_l1 = at.memory == Memory::kL1;
  const bool reads_on = at.memory == window.memory && at.address - window.address <= window.bytes;
  const uint32_t wanted = std::clamp(reads_on ? 2 * window.bytes : 0, kFirstWindow, kLargestWindow);
  const uint32_t room = (in_l1 ? geometry_.l1_bytes : geometry_.bank_bytes) - at.address;
  const uint32_t count = in_l1 ? geometry_.cores() : geometry_.banks.size();
  window = {at.memory, at.address, std::min(std::max(wanted, bytes), room)};
  window.data = Payload::zeroed(size_t{count} * window.bytes);
  for (uint32_t index = 0; index < count; ++index) {
    add(chip, {HostTransfer::kRead, {at.memory, index, at.address}, window.bytes});
  }
  run({part_for(chip, window.data, false)});
}

void Dispatcher::finish_launches() {
  const auto is_launching = [](const Chip& chip) { return !chip.cores.empty(); };
  if (std::ranges::none_of(chips_, is_launching)) return;
  std::vector<scheduler::Part> parts;
  for (ChipId chip = 0; chip < std::ssize(chips_); ++chip) {
    if (has_fabric_ || is_launching(chips_[chip])) parts.push_back(part_for(chip, {}, has_fabric_));
  }
  for (Chip& chip : chips_) chip.fetched = {};
  run(std::move(parts));
}

void Dispatcher::settle() {
  finish_launches();
  for (ChipId chip = 0; chip < std::ssize(chips_); ++chip) {
    if (!chips_[chip].transfers.empty()) run({part_for(chip, {}, false)});
    chips_[chip].fetched = {};
  }
}

void Dispatcher::begin_trace(int number) {
  if (open_trace_) throw InputError("another trace is being captured");
  settle();
  traces_[number].clear();
  open_trace_ = number;
}

void Dispatcher::end_trace(int number) {
  if (open_trace_ != number) throw InputError("that trace is not being captured");
  settle();
  open_trace_.reset();
}

void Dispatcher::execute_trace(int number) {
  const auto trace = traces_.find(number);
  if (trace == traces_.end()) throw InputError("that trace does not exist, or was released");
  if (open_trace_) throw InputError("a trace cannot run while one is being captured");
  settle();
  for (const std::vector<scheduler::Part>& parts : trace->second) {
    if (!failure_) run(parts);
  }
}

const std::string& Dispatcher::image_of(const std::set<std::string>& binaries) {
  if (const auto found = images_.find(binaries); found != images_.end()) return found->second;
  if (images_.size() == kMostRecent) images_.clear();
  proto::tile::Image image;
  image.set_is_launch(true);
  for (const std::string& name : binaries) *image.add_binaries() = tile::load_binary(folder_, name);
  return images_[binaries] = image.SerializeAsString();
}

scheduler::Part Dispatcher::part_for(ChipId chip, const Payload& results, bool communicates) {
  Chip& own = chips_[chip];
  const bool launches = !std::exchange(own.cores, {}).empty() || communicates;
  const auto transfers = std::make_shared<std::string>(std::exchange(own.transfers, {}));
  transfers->resize(padded(transfers->size()));
  KernelSpec spec{.name = launches ? name_ : "host transfer",
                  .family = Family::kTile,
                  .module = image_of(std::exchange(own.binaries, {})),
                  .operands = {array_of(transfers->size())},
                  .has_communication = communicates,
                  .call_stack = launches ? callers_ : Stack()};
  scheduler::Part part{
      .chip = chip,
      .bindings = {Payload::adopt(transfers, std::as_writable_bytes(std::span(*transfers)))}};
  if (!results.empty()) {
    spec.results.push_back(array_of(results.size()));
    part.bindings.push_back(results);
  }
  part.kernel = cluster_.compile(std::move(spec), chip);
  if (std::ranges::find(recent_, part.kernel) == recent_.end()) recent_.push_back(part.kernel);
  if (recent_.size() > kMostRecent) recent_.pop_front();
  return part;
}

void Dispatcher::run(std::vector<scheduler::Part> parts) {
  if (open_trace_) return traces_[*open_trace_].push_back(std::move(parts));
  std::promise<std::optional<scheduler::Failure>> ending;
  std::future<std::optional<scheduler::Failure>> ended = ending.get_future();
  cluster_.submit(
      {.execution = ++executions_, .parts = std::move(parts)},
      [&](const std::optional<scheduler::Failure>& failure) { ending.set_value(failure); });
  if (std::optional<scheduler::Failure> failure = ended.get(); !failure_)
    failure_ = std::move(failure);
}

}  // namespace drypod::launcher
