#include "drypod/devices/megacore/chip/dma_engine.h"

#include <algorithm>
#include <cstring>

namespace drypod::megacore {
namespace {

using memory::View;

// A seeded run picks among only this many of the oldest DMAs, so that a choice takes constant time.
constexpr size_t kMostCandidates = 16;

}  // namespace

DmaEngine::DmaEngine(Port& port, const Fabric& fabric) : port_(port), fabric_(fabric) {
  if (const std::optional<uint64_t> seed = fabric.options().seed) {
    std::seed_seq seeds{static_cast<int32_t>(*seed), port.id().chip, int32_t{port.id().core}};
    random_.emplace(seeds);
  }
}

void DmaEngine::start(const devices::Dma& dma) {
  if (random_ || !is_idle() || is_held_back(dma)) return waiting_.push_back(dma);
  perform(dma);
}

bool DmaEngine::advance() {
  while (!is_idle() && (!random_ || (*random_)() % 3 == 0)) {
    const auto next = random_ ? pick_at_random() : waiting_.begin();
    if (is_held_back(*next)) return false;
    perform(*next);
    waiting_.erase(next);
  }
  return true;
}

void DmaEngine::flush() {
  for (const devices::Dma& dma : waiting_) perform(dma);
  waiting_.clear();
}

bool DmaEngine::is_held_back(const devices::Dma& dma) const {
  const CoreId target = dma.destination.core;
  return dma.departure && fabric_.find(target) == nullptr &&
         fabric_.environment().must_hold_back(target.chip, port_.number());
}

// A remote DMA yields its turn to the oldest one for the same chip, which keeps those in order.
std::list<devices::Dma>::iterator DmaEngine::pick_at_random() {
  const auto skipped = static_cast<int>((*random_)() % std::min(waiting_.size(), kMostCandidates));
  const auto chosen = std::next(waiting_.begin(), skipped);
  if (!chosen->departure) return chosen;
  return std::ranges::find_if(waiting_, [&](const devices::Dma& earlier) {
    return earlier.departure && earlier.destination.core.chip == chosen->destination.core.chip;
  });
}

void DmaEngine::perform(const devices::Dma& dma) {
  const memory::Ref& source = dma.source.ref;
  const memory::Ref& destination = dma.destination.ref;
  const int element_bytes = storage_bytes(source.type);
  Port* const target = fabric_.find(dma.destination.core);
  const bool may_overlap =
      target != nullptr && &target->buffer(destination.buffer) == &port_.buffer(source.buffer) &&
      (!destination.is_plain() || !source.is_plain() ||
       overlaps(plane_of(source, 0).region(), plane_of(destination, 0).region()));
  const bool is_staged = may_overlap || !source.is_plain() || source.shape != destination.shape;
  if (is_staged) staging_.resize(source.shape.product() * element_bytes);

  View elements =
      port_.read(source, staging_.data(), dma.site, fabric_.is_checked() ? &taint_ : nullptr);
  if (is_staged) {
    copy_dense(source.shape, element_bytes, staging_.data(), elements);
    elements = View::dense(staging_.data(), destination.shape, element_bytes);
  }

  const Semaphores::Signaller from{port_.id(), dma.site};
  if (dma.departure) {
    port_.note_transfer(dma.departure->semaphore.index, dma.departure->amount, from, &source,
                        nullptr);
  }
  if (target != nullptr) {
    target->note_transfer(dma.arrival.semaphore.index, dma.arrival.amount, from,
                          dma.departure ? nullptr : &source, &destination);
    target->write(destination, elements, &taint_);
    target->signal(dma.arrival.semaphore.index, dma.arrival.amount, from);
  } else {
    send(dma, elements);
  }
  if (dma.departure) {
    port_.signal(dma.departure->semaphore.index, dma.departure->amount, from);
  }
}

void DmaEngine::send(const devices::Dma& dma, const View& elements) {
  const Dims& shape = dma.destination.ref.shape;
  const int element_bytes = storage_bytes(dma.destination.ref.type);
  const int64_t data_bytes = shape.product() * element_bytes;
  devices::Packet packet{.from = port_.id(),
                         .site = dma.site,
                         .semaphore = dma.arrival.semaphore,
                         .amount = dma.arrival.amount,
                         .destination = dma.destination.ref,
                         .data = Payload::allocate(data_bytes + taint_.mask.size())};
  copy_dense(shape, element_bytes, packet.data.data(), elements);
  if (taint_.any()) {
    std::memcpy(packet.data.data() + data_bytes, taint_.mask.data(), taint_.mask.size());
    packet.undefined = taint_.origins;
  }
  fabric_.environment().send(std::move(packet));
}

}  // namespace drypod::megacore
