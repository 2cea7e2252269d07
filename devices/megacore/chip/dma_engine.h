#pragma once

#include <cstddef>
#include <list>
#include <optional>
#include <random>
#include <vector>

#include "drypod/devices/interface/probe.h"
#include "drypod/devices/megacore/chip/fabric.h"
#include "drypod/devices/megacore/chip/port.h"

namespace drypod::megacore {

// Carries out one core's DMAs: at once, unless the run is seeded or a link is congested. Remote
// ones to one chip finish in order. A large one to another host is sent from where it lies, and
// departs when the transport has read it. Only the core's thread may call it.
class DmaEngine {
 public:
  DmaEngine(Port& port, const Fabric& fabric);

  void start(const devices::Dma& dma);

  bool is_idle() const { return waiting_.empty(); }
  // Whether the core is yet to be woken for a departure.
  bool is_sending() const { return !departures_.empty(); }
  // Performs some of the waiting DMAs. Returns false if a link is congested; the core is woken when
  // it has drained.
  bool advance();
  // Performs all waiting DMAs, even over a congested link.
  void flush();

 private:
  struct Departure {
    std::shared_ptr<std::atomic<bool>> is_free;  // null unless the transport reads the source
    std::optional<devices::Completion> completion;
    uint32_t site = 0;
  };

  void signal_departures();
  bool is_held_back(const devices::Dma& dma) const;
  std::list<devices::Dma>::iterator pick_at_random();
  void perform(const devices::Dma& dma);
  // `target` is null if it is on another host.
  void move(const devices::Dma& dma, const memory::Ref& source, const memory::Ref& destination,
            Port* target);
  bool gather_plainly(const devices::Dma& dma);
  void send(const devices::Dma& dma, const memory::View& elements);

  Port& port_;
  const Fabric& fabric_;
  std::list<devices::Dma> waiting_;
  std::list<Departure> departures_;
  std::optional<std::minstd_rand> random_;
  std::vector<std::byte> staging_;
  memory::Taint taint_;
};

}  // namespace drypod::megacore
