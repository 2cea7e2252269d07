#include "drypod/devices/history/missing_order.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

namespace drypod::history {
namespace {

using Kind = Event::Kind;

class Explainer {
 public:
  Explainer(const EventGraph& graph, const devices::Symbols& symbols)
      : graph_(graph), symbols_(symbols) {}

  void add(const Mark& first, const Mark& second) {
    if (first.event.stream == second.event.stream && first.event > second.event) return;
    result.explanation += fmt::format("Site {} is not ordered before site {}: {}.\n",
                                      first.site + 1, second.site + 1, reason(first, second));
  }

  MissingOrder result;

 private:
  std::string name_of(EventId id) const { return graph_.history(id.stream).full_name(); }

  std::string mention(EventId id) {
    result.mentions.push_back(id);
    const std::vector<Stack>& sites = symbols_(graph_.history(id.stream).core.chip).sites;
    const uint32_t site = graph_.event(id).site;
    if (site >= sites.size() || sites[site].empty()) return "";
    const Frame& frame = sites[site][0];
    return fmt::format(" at {}:{}", std::filesystem::path(frame.file).filename().string(),
                       frame.line);
  }

  // Data that has landed has also been read, so a DMA's source is free after either wait.
  std::optional<EventId> wait_that_ends(const Mark& mark) const {
    const History& history = graph_.history(mark.event.stream);
    const Event& dma = graph_.event(mark.event);
    const auto wait_on = [&](const Change& end) -> std::optional<EventId> {
      for (const EventId wait : graph_.effects(mark.event)) {
        const auto& awaited =
            graph_.history(wait.stream).semaphores[graph_.event(wait).arrival.semaphore];
        if (end.semaphore != kNone && awaited.address == history.semaphores[end.semaphore].address)
          return wait;
      }
      return std::nullopt;
    };
    const bool reads =
        dma.source.buffer != kNone && mark.buffer == &history.buffers[dma.source.buffer];
    const std::optional<EventId> departure = reads ? wait_on(dma.departure) : std::nullopt;
    return departure ? departure : wait_on(dma.arrival);
  }

  std::string reason(const Mark& first, const Mark& second) {
    const Kind kind = graph_.event(first.event).kind;
    const EventId later = second.event;
    if (kind == Kind::kBlockCopy && first.event.stream == later.stream)
      return "the pipeline's copy is still under way";

    EventId over = first.event;
    std::string opening;
    if (kind == Kind::kDma && graph_.event(later).kind != Kind::kEnter) {
      const std::optional<EventId> wait = wait_that_ends(first);
      if (!wait) return "no wait shows that its DMA is over";
      over = *wait;
      opening = fmt::format("its DMA is known to be over only at the wait of {}{}, ", name_of(over),
                            mention(over));
      if (over.stream == later.stream && over > later) return opening + "which comes later";
      opening += "and ";
    }

    const std::optional<EventId> known = graph_.last_known(later, over.stream);
    if (!known) {
      return fmt::format("{}by then {} has heard nothing from {}", opening, name_of(later),
                         name_of(over));
    }
    if (*known < over) {
      return fmt::format("{}the last that {} has heard from {} by then was sent{}, before that",
                         opening, name_of(later), name_of(over), mention(*known));
    }
    return "they came in that order this time, but the waits between them can also pass on other "
           "counts";
  }

  const EventGraph& graph_;
  const devices::Symbols& symbols_;
};

}  // namespace

MissingOrder explain_missing_order(const Mark& a, const Mark& b, const EventGraph& graph,
                                   const devices::Symbols& symbols) {
  Explainer explainer(graph, symbols);
  explainer.add(a, b);
  explainer.add(b, a);
  return std::move(explainer.result);
}

}  // namespace drypod::history
