#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <unordered_map>

#include "drypod/devices/history/history.h"
#include "drypod/devices/history/visit_counter.h"
#include "drypod/devices/interface/probe.h"

namespace drypod::history {

// Records one stream's History. Only the stream's thread may call it.
//
// The streams of a dispatch share a budget of events. Once that is spent, each keeps its latest few
// besides those that it has. Between two synchronisations, the loads or stores of one line are
// merged.
class HistoryProbe final : public devices::Probe {
 public:
  // For `Launch::make_first_probe`. For a debugger, each access is an event, with its visit.
  static std::function<std::unique_ptr<Probe>(CoreId)> factory(bool is_debugged);

  HistoryProbe(std::shared_ptr<std::atomic<int64_t>> budget, bool is_debugged)
      : budget_(std::move(budget)), is_debugged_(is_debugged) {}

  bool watches(int32_t /*buffer*/) const override { return true; }
  void begin(devices::Inspector& stream) override;
  void carry(int32_t semaphore, int32_t key, int64_t count) override;
  void reach(size_t pc, uint32_t site) override;
  void access(const memory::Ref& ref, bool writes, uint32_t site) override;
  void load_undefined() override;
  void fetch_and_add(CoreId owner, const memory::Ref& ref, uint32_t site) override;
  void transfer(const devices::Dma& dma) override;
  void signal(Address semaphore, int64_t amount, uint32_t site) override;
  void wait(const Wait& wait) override;
  void copy_block(const BlockCopy& copy) override;
  void finish(devices::Outcome& outcome, std::string& trace) override;

 private:
  struct Totals {
    int64_t added = 0;
    int64_t taken = 0;
  };

  Part part_of(CoreId core, const memory::Ref& ref);
  int64_t index_of(Address semaphore);
  Change add_to(Address semaphore, int64_t amount);
  Event& add(Event event);
  // Null if it has been dropped.
  Event* find(int64_t number);

  std::shared_ptr<std::atomic<int64_t>> budget_;
  bool is_debugged_;
  const devices::Symbolizer* stream_ = nullptr;
  VisitCounter visits_;

  History history_;  // with the first events
  std::deque<Event> latest_;
  int64_t events_ = 0;
  int64_t last_synchronisation_ = 0;
  int64_t last_access_ = kNone;
  std::unordered_map<uint64_t, int64_t> accesses_;  // the latest event, by site and direction
  std::map<Address, int32_t> buffers_;
  std::map<Address, int64_t> semaphores_;
  std::vector<Totals> totals_;  // by semaphore
};

}  // namespace drypod::history
