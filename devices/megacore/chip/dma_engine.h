#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <optional>
#include <random>
#include <vector>

#include "drypod/devices/checks/recorder.h"
#include "drypod/devices/megacore/chip/fabric.h"
#include "drypod/devices/megacore/chip/port.h"

namespace drypod::megacore {

// A DMA whose references are in bounds and of one size.
struct Transfer {
  memory::Ref source;
  memory::Ref destination;  // on the core that owns the arrival's semaphore
  checks::Recorder::Completion arrival;
  std::optional<checks::Recorder::Completion> departure;  // of a remote one
  uint32_t site = 0;
};

// Carries out one core's DMAs. They are done at once, unless the run is seeded or a link is
// congested. Remote ones to one chip finish in order.
class DmaEngine {
 public:
  DmaEngine(Port& port, const Fabric& fabric);

  void start(const Transfer& transfer);

  bool is_idle() const { return waiting_.empty(); }
  // Does some of the waiting transfers. Returns false if it is held back: then the core is woken.
  bool advance();
  // Does them all, congested or not.
  void flush();

 private:
  bool is_held_back(const Transfer& transfer) const;
  std::list<Transfer>::iterator pick_at_random();
  void perform(const Transfer& transfer);
  void send(const Transfer& transfer, const memory::View& elements);

  Port& port_;
  const Fabric& fabric_;
  std::list<Transfer> waiting_;
  std::optional<std::minstd_rand> random_;
  std::vector<std::byte> staging_;
  memory::Taint taint_;
};

}  // namespace drypod::megacore
