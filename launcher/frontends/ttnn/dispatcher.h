#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "drypod/devices/tile/hardware/metalium.h"
#include "drypod/scheduler/cluster.h"

namespace drypod::launcher {

// Turns the host's reads, writes and launches into dispatches. Not thread-safe.
//
// The host starts a program on one chip after another, and they may need each other to finish. So a
// launch only joins a batch, which runs as one dispatch when the host next does something that must
// come after it. Writes wait in the same way. A read fetches more than it asks for, from every bank
// or core, since the host reads a tensor a page at a time.
class Dispatcher {
 public:
  // `folder` is the stand-in compiler's. The references outlive it.
  Dispatcher(scheduler::Cluster& cluster, const tile::Geometry& geometry,
             std::filesystem::path folder);

  // What the dispatches from now on are called, and which lines of the script they come from.
  void set_operation(std::string name, Stack callers);
  // From now on, launches may use the fabric, so each takes in every chip.
  void set_fabric(bool is_on) { has_fabric_ = is_on; }

  // These throw InputError.
  void write(ChipId chip, tile::Location at, std::span<const std::byte> data);
  void clear(ChipId chip, tile::Location at, uint32_t bytes);
  void read(ChipId chip, tile::Location at, std::span<std::byte> data);
  // Call after the write of a core's go signal.
  void launch(ChipId chip, uint32_t core, const std::vector<std::string>& binaries);
  // Runs the launches that wait, and blocks until they end.
  void finish_launches();

  // From the beginning of a trace to its end, launches are kept in it and do not run. These throw
  // InputError.
  void begin_trace(int number);
  void end_trace(int number);
  void execute_trace(int number);
  void release_trace(int number) { traces_.erase(number); }

  // The first failure of a dispatch since the last call.
  std::optional<scheduler::Failure> take_failure() { return std::exchange(failure_, std::nullopt); }

 private:
  // The same addresses of every bank, or of every core.
  struct Window {
    tile::Memory memory = tile::Memory::kL1;
    uint32_t address = 0;
    uint32_t bytes = 0;
    Payload data;
  };
  struct Chip {
    std::string transfers;
    std::set<uint32_t> cores;  // that have a launch waiting
    std::set<std::string> binaries;
    Window fetched;
  };

  void add(ChipId chip, const tile::HostTransfer& transfer, std::span<const std::byte> data = {});
  // Runs the launches and the writes that wait.
  void settle();
  void fetch(ChipId chip, tile::Location at, uint32_t bytes);
  scheduler::Part part_for(ChipId chip, const Payload& results, bool communicates);
  const std::string& image_of(const std::set<std::string>& binaries);
  void run(std::vector<scheduler::Part> parts);

  scheduler::Cluster& cluster_;
  const tile::Geometry& geometry_;
  std::filesystem::path folder_;
  std::vector<Chip> chips_;
  std::string name_ = "ttnn";
  Stack callers_;
  bool has_fabric_ = false;
  int64_t executions_ = 0;
  std::optional<scheduler::Failure> failure_;

  std::map<int, std::vector<std::vector<scheduler::Part>>> traces_;
  std::optional<int> open_trace_;

  std::map<std::set<std::string>, std::string> images_;
  // The cluster compiles a kernel again only if nobody holds it.
  std::deque<std::shared_ptr<const scheduler::Kernel>> recent_;
};

}  // namespace drypod::launcher
