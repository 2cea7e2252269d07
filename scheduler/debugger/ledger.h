#pragma once

#include <deque>
#include <map>

#include "drypod/devices/interface/inspector.h"
#include "drypod/devices/interface/probe.h"
#include "drypod/scheduler/wire/messages.h"

namespace drypod::scheduler {

// What one stream has added to semaphores and taken from them, with its latest DMAs on each. The
// front end puts all ledgers together to find the DMAs that nothing has waited for yet.
class Ledger {
 public:
  void add(devices::Address semaphore, int64_t amount) { accounts_[semaphore].added += amount; }
  void add(const devices::Dma& dma, const devices::Symbolizer& stream);
  void take(devices::Address semaphore, const devices::Probe::Wait& wait);

  void report(const devices::Symbolizer& stream, debug::Reply& out) const;

 private:
  struct Dma {
    uint64_t number;
    devices::Extent source;
    devices::Extent target;
    uint32_t site;
    int64_t time;
    int64_t amount = 0;
  };
  struct Account {
    int64_t added = 0;
    int64_t taken = 0;
    int64_t seen = 0;  // the highest total that a wait or a read has shown to have come
    std::deque<Dma> latest;
  };

  std::map<devices::Address, Account> accounts_;
  uint64_t dmas_ = 0;
};

}  // namespace drypod::scheduler
