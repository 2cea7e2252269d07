#include "drypod/devices/tile/machine/circular_buffers.h"

#include <fmt/format.h>

namespace drypod::tile {

CircularBuffers::CircularBuffers(const CorePlan& plan) {
  for (const Image::CircularBuffer* buffer : plan.buffers) {
    const uint32_t index = buffer->index();
    rings_[index] = std::make_unique<Ring>(
        Ring{*buffer, {fmt::format("circular buffer {}", index), index, buffer->pages()}});
  }
}

void CircularBuffers::set_up(abi::Context& context) const {
  const uint32_t shift = context.processor >= abi::kUnpack ? abi::kComputeAddressShift : 0;
  for (const std::unique_ptr<Ring>& ring : rings_) {
    if (!ring) continue;
    const Image::CircularBuffer& plan = ring->plan;
    const uint32_t first = plan.address() >> shift;
    const uint32_t size = plan.pages() * plan.page_bytes() >> shift;
    context.circular_buffers[plan.index()] = {
        size, first + size, plan.page_bytes() >> shift, plan.pages(), first, first, 0};
  }
}

CircularBuffers::Ring& CircularBuffers::ring(uint32_t index) const {
  if (has(index)) return *rings_[index];
  throw Fault{FindingKind::kCircularBuffer,
              fmt::format("circular buffer {} does not exist on the core", index), "uses it",
              "add it to the program's cbs, for this core"};
}

std::string CircularBuffers::describe(uint32_t index, uint32_t pages) const {
  const SlotQueue& counts = ring(index).pages;
  return fmt::format("{} page{} of {}, which has {} of {} filled", pages, pages == 1 ? "" : "s",
                     counts.name(), counts.pushed() - counts.popped(), counts.capacity());
}

void CircularBuffers::check_size(const Ring& ring, uint32_t pages, std::string_view verb) {
  if (pages <= ring.plan.pages()) return;
  throw Fault{FindingKind::kCircularBuffer,
              fmt::format("a wait is for more pages than {} holds", ring.pages.name()),
              fmt::format("{} {} pages of its {}", verb, pages, ring.plan.pages()),
              "it would never return; make the buffer larger"};
}

bool CircularBuffers::reserve(Issuer& issuer, uint32_t index, uint32_t pages, bool is_query) {
  if (pages == 0) return true;
  Ring& buffer = ring(index);
  if (!is_query) check_size(buffer, pages, "reserves");
  return buffer.pages.reserve(issuer, pages);
}

bool CircularBuffers::wait(Issuer& issuer, uint32_t index, uint32_t pages, bool is_query) {
  if (pages == 0) return true;
  Ring& buffer = ring(index);
  if (!is_query) check_size(buffer, pages, "waits for");
  if (buffer.pages.popped() > buffer.pages.pushed()) report_unawaited_pop(buffer, issuer.findings);
  return buffer.pages.wait(issuer, pages);
}

void CircularBuffers::push(Issuer& issuer, uint32_t index, uint32_t pages) {
  if (pages == 0) return;
  Ring& buffer = ring(index);
  abi::CircularBufferView& view = issuer.context.circular_buffers[index];
  advance(issuer, buffer, view, view.fifo_wr_ptr, pages);
  view.fifo_wr_tile_ptr = 0;
  move(issuer, buffer, true, pages);
}

void CircularBuffers::pop(Issuer& issuer, uint32_t index, uint32_t pages) {
  if (pages == 0) return;
  Ring& buffer = ring(index);
  abi::CircularBufferView& view = issuer.context.circular_buffers[index];
  advance(issuer, buffer, view, view.fifo_rd_ptr, pages);
  move(issuer, buffer, false, pages);
}

uint32_t CircularBuffers::count(Issuer& issuer, uint32_t index, bool of_pushes) const {
  const Ring& buffer = ring(index);
  const std::optional<ProcessorSite>& owner = of_pushes ? buffer.producer : buffer.consumer;
  if (owner && owner->who != issuer.who) buffer.pages.observe(issuer, of_pushes);
  return static_cast<uint16_t>(of_pushes ? buffer.pages.pushed() : buffer.pages.popped());
}

void CircularBuffers::set_count(Issuer& issuer, uint32_t index, bool of_pushes, uint32_t value) {
  Ring& buffer = ring(index);
  const auto pages =
      static_cast<uint16_t>(value - (of_pushes ? buffer.pages.pushed() : buffer.pages.popped()));
  if (pages != 0) move(issuer, buffer, of_pushes, pages);
}

void CircularBuffers::move(Issuer& issuer, Ring& ring, bool pushes, uint32_t pages) {
  claim(issuer, ring, pushes ? ring.producer : ring.consumer, pushes);
  ++version_;
  if (pushes) return ring.pages.push(issuer, pages);
  ring.pages.pop(issuer, pages);
  if (!ring.unawaited_pop && ring.pages.popped() > ring.pages.awaited()) {
    ring.unawaited_pop = issuer.where();
  }
}

void CircularBuffers::claim(const Issuer& issuer, const Ring& ring,
                            std::optional<ProcessorSite>& owner, bool pushes) {
  if (!owner) owner = issuer.where();
  if (owner->who == issuer.who) return;
  const std::string action = pushes ? "pushes to it" : "pops from it";
  issuer.findings.report(
      issuer.where(),
      {FindingKind::kCircularBuffer,
       fmt::format("{} has two {}", ring.pages.name(), pushes ? "producers" : "consumers"), action,
       "each processor has a pointer of its own; give each a buffer of its own"},
      {issuer.findings.site_of(*owner, action)});
}

void CircularBuffers::advance(const Issuer& issuer, const Ring& ring, abi::CircularBufferView& view,
                              uint32_t& pointer, uint32_t pages) {
  const uint64_t next = pointer + uint64_t{pages} * view.fifo_page_size;
  if (next > view.fifo_limit) {
    issuer.report({FindingKind::kCircularBuffer,
                   fmt::format("a push or pop steps across the end of {}", ring.pages.name()),
                   fmt::format("moves on by {} pages, of {}", pages, ring.plan.pages()),
                   "the counts of each lap must add up to exactly the buffer's size"});
  }
  pointer = next >= view.fifo_limit ? next - view.fifo_size : next;
}

void CircularBuffers::report_unawaited_pop(const Ring& ring, FindingCollector& findings) {
  findings.report(ring.unawaited_pop.value_or(*ring.consumer),
                  {FindingKind::kCircularBuffer,
                   fmt::format("more is popped from {} than was pushed", ring.pages.name()),
                   "pops pages that it has not waited for",
                   "the count underflows, and later waits pass at once"});
}

void CircularBuffers::report_imbalance(FindingCollector& findings) const {
  for (const std::unique_ptr<Ring>& ring : rings_) {
    // One that lies over a tensor needs no producer, and no consumer.
    if (!ring || (!ring->plan.tensor().empty() && !(ring->producer && ring->consumer))) continue;
    const int64_t filled = ring->pages.pushed() - ring->pages.popped();
    if (filled < 0) report_unawaited_pop(*ring, findings);
    if (filled <= ring->plan.pages()) continue;
    findings.report(*ring->producer,
                    {FindingKind::kCircularBuffer,
                     fmt::format("more is pushed to {} than it holds", ring->pages.name()),
                     "pushes pages that it has not reserved"});
  }
}

}  // namespace drypod::tile
