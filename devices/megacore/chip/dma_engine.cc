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
    std::seed_seq seeds{static_cast<int32_t>(*seed), port.id().chip, int32_t{port.id().core},
                        static_cast<int32_t>(port.id().kind) << 8 | port.id().subcore};
    random_.emplace(seeds);
  }
}

void DmaEngine::start(const devices::Dma& dma) {
  if (random_ || !is_idle() || is_held_back(dma)) return waiting_.push_back(dma);
  perform(dma);
}

bool DmaEngine::advance() {
  signal_departures();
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
  return dma.is_remote() && fabric_.find(target) == nullptr &&
         fabric_.environment().must_hold_back(target.chip, port_.number());
}

// A remote DMA yields its turn to the oldest one for the same chip, which keeps those in order.
// Likewise a vector subcore's stream, to the oldest on its semaphore.
std::list<devices::Dma>::iterator DmaEngine::pick_at_random() {
  const auto skipped = static_cast<int>((*random_)() % std::min(waiting_.size(), kMostCandidates));
  const auto chosen = std::next(waiting_.begin(), skipped);
  if (!chosen->is_remote()) {
    if (port_.id().kind != CoreKind::kSparseVector) return chosen;
    return std::ranges::find_if(waiting_, [&](const devices::Dma& earlier) {
      return !earlier.is_remote() && earlier.arrival.semaphore == chosen->arrival.semaphore;
    });
  }
  return std::ranges::find_if(waiting_, [&](const devices::Dma& earlier) {
    return earlier.is_remote() && earlier.destination.core.chip == chosen->destination.core.chip;
  });
}

void DmaEngine::perform(const devices::Dma& dma) {
  Port* const target = fabric_.find(dma.destination.core);
  const Semaphores::Signaller from{port_.id(), dma.site};
  const auto note = [&](Port& port, const devices::Completion& end, bool reads, bool writes) {
    // Which rows of its table an indirect DMA uses is not carried to later kernels.
    const bool scatters = dma.indirection && dma.indirection->is_scatter;
    const bool gathers = dma.indirection && !scatters;
    port.note_transfer(end.semaphore.index, end.amount, from,
                       reads && !gathers ? &dma.source.ref : nullptr,
                       writes && !scatters ? &dma.destination.ref : nullptr);
  };
  if (dma.departure) note(port_, *dma.departure, true, false);
  if (target != nullptr) note(*target, dma.arrival, !dma.departure, true);

  const bool has_data =
      target == nullptr || target->executable().holds_data(dma.destination.ref.buffer);
  if (has_data && !dma.indirection) {
    move(dma, dma.source.ref, dma.destination.ref, target);
  } else if (has_data && !gather_plainly(dma)) {
    dma.for_each_run([&](const memory::Ref& source, const memory::Ref& destination) {
      move(dma, source, destination, target);
    });
  }
  if (target != nullptr) target->signal(dma.arrival.semaphore.index, dma.arrival.amount, from);
  if (!dma.departure) return;
  if (!is_sending())
    return port_.signal(dma.departure->semaphore.index, dma.departure->amount, from);
  departures_.push_back({.completion = dma.departure, .site = dma.site});
  signal_departures();
}

void DmaEngine::signal_departures() {
  for (; is_sending(); departures_.pop_front()) {
    const auto& [is_free, completion, site] = departures_.front();
    if (is_free && !is_free->load()) return;
    if (completion)
      port_.signal(completion->semaphore.index, completion->amount, {port_.id(), site});
  }
}

// Copies every row with no bookkeeping of its own, or returns false if the gather needs some.
bool DmaEngine::gather_plainly(const devices::Dma& dma) {
  const devices::Indirection& indirection = *dma.indirection;
  const memory::Ref& table = dma.source.ref;
  const memory::Ref& dense = dma.destination.ref;
  if (indirection.is_scatter || indirection.adds || !table.is_plain() || !dense.is_plain() ||
      table.buffer == dense.buffer || !port_.buffer(table.buffer).is_all_defined() ||
      std::ranges::count(indirection.rows, devices::Indirection::kSkipped) > 0) {
    return false;
  }
  port_.buffer(dense.buffer).prepare_write(dense, nullptr);
  const View from = table.view(port_.buffer(table.buffer).data_to_read(table));
  const View to = dense.view(port_.buffer(dense.buffer).data_to_write(dense));
  const int bytes = storage_bytes(table.type);
  Dims row = dense.shape;
  row[0] = 1;
  const bool is_run = is_dense(row, bytes, from) && is_dense(row, bytes, to);
  const int64_t run = row.product() * bytes;
  for (int64_t i = 0; i < dense.shape[0]; ++i) {
    if (is_run) {
      std::memcpy(to.data + i * to.strides[0], from.data + indirection.rows[i] * from.strides[0],
                  run);
    } else {
      copy(row, bytes, to.from(0, i), from.from(0, indirection.rows[i]));
    }
  }
  return true;
}

void DmaEngine::move(const devices::Dma& dma, const memory::Ref& source,
                     const memory::Ref& destination, Port* target) {
  const int element_bytes = storage_bytes(source.type);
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
  if (target == nullptr) {
    send(dma, elements);
  } else if (dma.indirection && dma.indirection->adds) {
    target->add(destination, elements, dma.site, fabric_.is_checked() ? &taint_ : nullptr);
  } else {
    target->write(destination, elements, &taint_);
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
                         .stamp = dma.stamp};
  if (dma.departure && !taint_.any() && is_dense(shape, element_bytes, elements)) {
    packet.data = fabric_.owned().share(elements.data, data_bytes);
  }
  if (!packet.data.empty()) {
    departures_.push_back({std::make_shared<std::atomic<bool>>()});
    return fabric_.environment().send_in_place(std::move(packet), port_.number(),
                                               departures_.back().is_free);
  }
  packet.data = Payload::allocate(data_bytes + taint_.mask.size());
  copy_dense(shape, element_bytes, packet.data.data(), elements);
  if (taint_.any()) {
    std::memcpy(packet.data.data() + data_bytes, taint_.mask.data(), taint_.mask.size());
    packet.undefined = taint_.origins;
  }
  fabric_.environment().send(std::move(packet));
}

}  // namespace drypod::megacore
