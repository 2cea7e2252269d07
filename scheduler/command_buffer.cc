#include "drypod/scheduler/command_buffer.h"

#include <fmt/format.h>

#include <algorithm>

#include "drypod/core/base/error.h"
#include "drypod/core/base/text.h"
#include "drypod/scheduler/runtime/kernel_compiler.h"

namespace drypod::scheduler {
namespace {

// An update travels inside its command buffer. Larger data belongs in a buffer of the host.
constexpr size_t kLargestUpdate = size_t{16} << 20;
constexpr int64_t kLargestOffset = int64_t{1} << 60;

void require(bool condition, std::string_view otherwise) {
  if (!condition) throw InputError(std::string(otherwise));
}

bool is_same_memory(const Range::Memory& a, const Range::Memory& b) {
  if (a.index() != b.index()) return false;
  const auto* const slot = std::get_if<Slot>(&a);
  return slot != nullptr ? slot->index == std::get<Slot>(b).index
                         : std::get<Buffer>(a).identity() == std::get<Buffer>(b).identity();
}

Region region_of(const Span& span) {
  Region region = span.pattern ? *span.pattern : Region{.run = span.size};
  region.offset = span.offset;
  return region;
}

}  // namespace

Range::Range(Memory memory, const Region& region) : memory_(std::move(memory)) {
  require(is_well_formed(region), "a strided range is malformed");
  span_ = {.offset = region.offset, .size = region.end() - region.offset};
  if (region.counts.empty()) return;
  span_.pattern = std::make_shared<Region>(0, region.run, region.counts, region.strides);
}

ChipId Range::device() const {
  const auto* const slot = std::get_if<Slot>(&memory_);
  return slot != nullptr ? slot->device : std::get<Buffer>(memory_).device();
}

CommandBuffer::Label CommandBuffer::label(Frame place) {
  const auto added = static_cast<Label>(recording_.places.size());
  recording_.places.push_back(std::move(place));
  label(added);
  return added;
}

void CommandBuffer::label(Label earlier) {
  const auto place = static_cast<uint32_t>(earlier);
  require(place < recording_.places.size(), "a label is of another command buffer");
  std::vector<Recording::Label>& labels = recording_.labels;
  if (!labels.empty() && labels.back().first_command == commands_.size()) labels.pop_back();
  labels.push_back({static_cast<uint32_t>(commands_.size()), place});
}

void CommandBuffer::fill(std::span<const std::byte> pattern, const Range& target) {
  require_valid(target, target.device());
  require(!pattern.empty() && target.span_.size % std::ssize(pattern) == 0,
          "the length of a fill's pattern must divide that of its target");
  add(target.device(),
      command::Fill{span_of(target),
                    {reinterpret_cast<const char*>(pattern.data()), pattern.size()}});
}

void CommandBuffer::update(std::span<const std::byte> bytes, const Range& target) {
  require_valid(target, target.device());
  require(std::ssize(bytes) == target.span_.size, "an update and its target differ in size");
  require(bytes.size() <= kLargestUpdate, "an update is over 16 MiB; copy from the host instead");
  add(target.device(), command::Update{span_of(target), Payload::copy_of(bytes)});
}

void CommandBuffer::copy(const Range& source, const Range& target) {
  require_valid(source, source.device(), true);
  require_valid(target, target.device(), true);
  require(source.span_.bytes() == target.span_.bytes(), "the two ends of a copy differ in size");
  if (source.device() != target.device()) return receive(send(source, target.device()), target);
  require(!is_same_memory(source.memory_, target.memory_) ||
              !overlaps(region_of(source.span_), region_of(target.span_)),
          "the two ends of a copy overlap");
  add(source.device(), command::Copy{span_of(source), span_of(target)});
}

CommandBuffer::Parcel CommandBuffer::send(const Range& source, ChipId to, bool is_constant) {
  require_valid(source, source.device(), true);
  const auto parcel = static_cast<Parcel>(commands_.size());
  add(source.device(), command::Send{span_of(source), to, is_constant});
  unreceived_.insert(unreceived_.end(), parcel);
  return parcel;
}

void CommandBuffer::receive(Parcel parcel, const Range& target) {
  require(unreceived_.contains(parcel), "a parcel was not sent, or is received twice");
  const Command& sent = commands_[static_cast<uint32_t>(parcel)];
  const auto& send = std::get<command::Send>(sent.action);
  require_valid(target, send.peer, true);
  require(send.source.bytes() == target.span_.bytes(), "the two ends of a copy differ in size");
  unreceived_.erase(parcel);
  add(target.device(), command::Receive{span_of(target), sent.device, sent.number});
}

void CommandBuffer::dispatch(const std::vector<Member>& members, DispatchOptions options) {
  std::vector<ChipId> chips;
  bool communicates = false;
  for (const Member& member : members) {
    require_valid(member);
    chips.push_back(member.chip);
    communicates |= member.kernel->spec().has_communication;
  }
  require(!members.empty(), "a dispatch has no members");
  members.front().kernel->compiler->require_mesh(std::move(chips), communicates);
  require(options.first_position >= 0 && options.execution >= 0,
          "a dispatch's position or execution is negative");

  command::Dispatch gang{{}, options.first_position, options.execution};
  for (const Member& member : members) {
    recording_.kernels.try_emplace(member.kernel->id, member.kernel);
    gang.members.push_back({member.chip, member.kernel->id, {}, member.runtime_arguments});
    gang.members.back().bindings.reserve(member.bindings.size());
    for (const Range& range : member.bindings) {
      gang.members.back().bindings.push_back(span_of(range));
    }
    if (communicates) continue;
    command::Dispatch next{{}, gang.first_position + 1, options.execution};
    add(member.chip, std::exchange(gang, std::move(next)));
  }
  if (communicates) add(members.front().chip, std::move(gang));
}

void CommandBuffer::call(std::string name, const std::vector<Range>& memory,
                         command::Call::Function function) {
  for (const Range& range : memory) require_valid(range, kHostDevice);
  command::Call action{std::move(name), {}, std::move(function)};
  for (const Range& range : memory) action.memory.push_back(span_of(range));
  add(kHostDevice, std::move(action));
}

void CommandBuffer::read(std::shared_ptr<const File> file, int64_t offset, const Range& target) {
  call("read", {target}, [file = std::move(file), offset](std::span<const Payload> memory) {
    file->read(offset, memory[0].bytes());
  });
}

void CommandBuffer::write(const Range& source, std::shared_ptr<const File> file, int64_t offset) {
  call("write", {source}, [file = std::move(file), offset](std::span<const Payload> memory) {
    file->write(offset, memory[0].bytes());
  });
}

std::shared_ptr<const Recording> CommandBuffer::finish() && {
  require(unreceived_.empty(), "a parcel is never received");
  std::set<ChipId> devices;
  for (const Command& command : commands_) {
    command.for_each_device([&](ChipId device) { devices.insert(device); });
  }
  recording_.devices.assign(devices.begin(), devices.end());
  recording_.commands = std::make_shared<std::vector<Command>>(std::move(commands_));
  return std::make_shared<Recording>(std::move(recording_));
}

void CommandBuffer::require_valid(const Range& range, ChipId device, bool may_be_strided) {
  if (range.device() != device) {
    throw InputError(fmt::format("a command for {} names memory of {}", describe_device(device),
                                 describe_device(range.device())));
  }
  const Span& span = range.span_;
  const auto* const buffer = std::get_if<Buffer>(&range.memory_);
  const int64_t end = buffer != nullptr ? buffer->size() : kLargestOffset;
  require(span.offset >= 0 && span.size >= 0 && span.size <= end - span.offset,
          "a range is outside its buffer");
  require(buffer != nullptr || std::get<Slot>(range.memory_).index >= 0, "a slot is negative");
  require(may_be_strided || !span.pattern, "only a copy takes a strided range");
}

void CommandBuffer::require_valid(const Member& member) {
  require(member.kernel != nullptr && member.kernel->compiler != nullptr,
          "a member of a dispatch has no kernel");
  member.kernel->compiler->require_runs_on(*member.kernel, member.chip);
  const KernelSpec& spec = member.kernel->spec();
  bool fits = std::ssize(member.bindings) == spec.bindings();
  for (int i = 0; fits && i < spec.bindings(); ++i) {
    const Range& range = member.bindings[i];
    const Range& owner = member.bindings[spec.owner_of(i)];
    require_valid(range, member.chip);
    fits = range.span_.size == spec.array(i).bytes() &&
           range.span_.offset % storage_bytes(spec.array(i).type) == 0 &&
           is_same_memory(range.memory_, owner.memory_) && range.span_.offset == owner.span_.offset;
  }
  if (!fits) throw InputError(fmt::format("the arrays do not fit the kernel {}", spec.name));
}

Span CommandBuffer::span_of(const Range& range) {
  std::vector<Recording::Need>& slots = recording_.slots;
  const auto next = static_cast<uint32_t>(slots.size());
  Span span = range.span_;
  if (const auto* const slot = std::get_if<Slot>(&range.memory_)) {
    span.slot = slots_of_table_.try_emplace({slot->index, slot->device}, next).first->second;
    if (span.slot == next) slots.push_back({.device = slot->device, .index = slot->index});
  } else {
    const auto& buffer = std::get<Buffer>(range.memory_);
    span.slot = slots_of_buffers_.try_emplace(buffer.identity(), next).first->second;
    if (span.slot == next) slots.push_back({.device = buffer.device(), .buffer = buffer});
  }
  slots[span.slot].size = std::max(slots[span.slot].size, span.offset + span.size);
  return span;
}

void CommandBuffer::add(ChipId device, Command::Action action) {
  commands_.push_back({static_cast<uint32_t>(commands_.size()), device, std::move(action)});
}

}  // namespace drypod::scheduler
