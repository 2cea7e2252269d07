#include "drypod/devices/history/history.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "drypod/core/base/error.h"
#include "drypod/core/base/text.h"
#include "drypod/core/findings/messages.h"
#include "drypod/core/kernel/messages.h"
#include "drypod/core/proto/evidence.pb.h"
#include "drypod/core/proto/fields.h"

namespace drypod::history {
namespace {

using Kind = Event::Kind;

static_assert(std::has_unique_object_representations_v<Event>);

// Far above any size or count, and far below overflow when a history's are added up.
constexpr int64_t kLargest = int64_t{1} << 46;

bool fits(const Part& part, const History& history) {
  return part.buffer == kNone ||
         (part.buffer >= 0 && part.buffer < std::ssize(history.buffers) && part.strided >= 0 &&
          part.strided <= std::ssize(part.counts) && is_well_formed(part.region()));
}

bool fits(const Change& change, const History& history) {
  return change.semaphore >= kNone && change.semaphore < std::ssize(history.semaphores) &&
         std::clamp(change.amount, -kLargest, kLargest) == change.amount &&
         std::clamp(change.before, -kLargest, kLargest) == change.before;
}

bool fits(const Event& event, const History& history) {
  return event.kind <= Kind::kPoll && fits(event.source, history) && fits(event.target, history) &&
         fits(event.arrival, history) && fits(event.departure, history) &&
         (event.kind < Kind::kSignal || event.arrival.semaphore != kNone);
}

bool is_sane(const History::Buffer& buffer) {
  double elements = 1;
  for (const int64_t size : buffer.info.shape)
    elements *= size < 0 ? kLargest : static_cast<double>(std::max<int64_t>(size, 1));
  return elements < kLargest;
}

History from_message(const proto::evidence::History& in) {
  History history{.core = from_proto(in.core()), .name = in.name()};
  for (const auto& buffer : in.buffers()) {
    history.buffers.push_back({{from_proto(buffer.owner()), buffer.index()},
                               {buffer.name(), enum_from_proto(buffer.type(), ElementType::kF32),
                                dims_from_proto(buffer.shape())}});
  }
  for (const auto& semaphore : in.semaphores()) {
    history.semaphores.push_back({{from_proto(semaphore.owner()), semaphore.index()},
                                  semaphore.name(),
                                  semaphore.owner_name(),
                                  semaphore.counts_bytes(),
                                  std::clamp(semaphore.initial(), -kLargest, kLargest)});
  }
  history.events.resize(in.events().size() / sizeof(Event));
  std::ranges::copy(in.events().substr(0, history.events.size() * sizeof(Event)),
                    reinterpret_cast<char*>(history.events.data()));
  return history;
}

}  // namespace

Part Part::of(int32_t buffer, const Region& region) {
  Part part{.buffer = buffer, .offset = region.offset, .run = region.run};
  for (int d = 0; d < region.counts.size(); ++d) {
    if (d < std::ssize(part.counts)) {
      part.counts[d] = region.counts[d];
      part.strides[d] = region.strides[d];
      ++part.strided;
    } else {
      part.run += (region.counts[d] - 1) * region.strides[d];
    }
  }
  return part;
}

Region Part::region() const {
  Region region{offset, run};
  for (int d = 0; d < strided; ++d) {
    region.counts.push_back(counts[d]);
    region.strides.push_back(strides[d]);
  }
  return region;
}

History History::parse(const std::string& bytes) {
  try {
    if (proto::evidence::History message; message.ParseFromString(bytes)) {
      History history = from_message(message);
      const auto is_sound = [&](const Event& event) { return fits(event, history); };
      if (std::ranges::all_of(history.events, is_sound) &&
          std::ranges::all_of(history.buffers, is_sane)) {
        return history;
      }
    }
  } catch (const InputError& error) {
    throw ClusterError(fmt::format("a worker's history is malformed: {}", error.what()));
  }
  throw ClusterError("a worker's history is malformed");
}

std::string History::serialize() const {
  proto::evidence::History out;
  to_proto(core, *out.mutable_core());
  out.set_name(name);
  for (const auto& [address, info] : buffers) {
    proto::evidence::History::Buffer& added = *out.add_buffers();
    to_proto(address.owner, *added.mutable_owner());
    added.set_index(address.index);
    added.set_name(valid_utf8(info.name));
    added.set_type(static_cast<uint32_t>(info.type));
    add_all(info.shape, *added.mutable_shape());
  }
  for (const Semaphore& semaphore : semaphores) {
    proto::evidence::History::Semaphore& added = *out.add_semaphores();
    to_proto(semaphore.address.owner, *added.mutable_owner());
    added.set_index(semaphore.address.index);
    added.set_name(valid_utf8(semaphore.name));
    added.set_owner_name(semaphore.owner);
    added.set_counts_bytes(semaphore.counts_bytes);
    added.set_initial(semaphore.initial);
  }
  out.set_events(events.data(), events.size() * sizeof(Event));
  return out.SerializeAsString();
}

std::string History::full_name() const { return fmt::format("chip {} {}", core.chip, name); }

std::string describe_extent(const History::Buffer& buffer, const Region& region, ChipId own) {
  const ChipId chip = buffer.address.owner.chip;
  return (region.end() <= buffer.info.bytes() ? buffer.info.slice_name(region) : buffer.info.name) +
         (chip == own ? "" : fmt::format(" on chip {}", chip));
}

std::string History::describe(const Part& part) const {
  return part.buffer == kNone ? "nothing"
                              : describe_extent(buffers[part.buffer], part.region(), core.chip);
}

std::string History::describe(const Event& event) const {
  if (event.kind == Kind::kEnter) return "enters the kernel";
  if (event.kind == Kind::kStore) return "writes " + describe(event.target);
  if (event.kind == Kind::kLoad) {
    return "reads " + describe(event.source) + (event.is_undefined != 0 ? ", not all defined" : "");
  }
  if (event.kind == Kind::kDma)
    return fmt::format("DMA {} → {}", describe(event.source), describe(event.target));
  if (event.kind == Kind::kBlockCopy) {
    return event.is_fetch != 0 ? "pipeline fetches " + describe(event.source)
                               : "pipeline writes back " + describe(event.target);
  }
  const Semaphore& semaphore = semaphores[event.arrival.semaphore];
  const int64_t amount = event.arrival.amount;
  if (event.kind == Kind::kPoll) return "waits on " + semaphore.name;
  if (event.kind == Kind::kWait) {
    return fmt::format("waits for {}{} on {}", amount, semaphore.counts_bytes ? " bytes" : "",
                       semaphore.name);
  }
  return fmt::format("signals {}{}{}", semaphore.name,
                     semaphore.owner.empty() ? "" : " on " + semaphore.owner,
                     amount == 1 ? "" : fmt::format(" by {}", amount));
}

}  // namespace drypod::history
