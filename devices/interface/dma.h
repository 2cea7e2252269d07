#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "drypod/devices/interface/event_log.h"
#include "drypod/devices/memory/ref.h"

namespace drypod::devices {

// The signal that one end of a DMA sends when it is done.
struct Completion {
  Address semaphore;
  int64_t amount = 0;
};

// How a SparseCore's gather or scatter pairs the rows of its dense end with those of its table.
struct Indirection {
  static constexpr int32_t kSkipped = -1;

  bool is_scatter = false;
  bool adds = false;                   // atomically, rather than overwriting
  std::vector<int32_t> rows;           // of the table, by row of the dense end
  std::optional<memory::Ref> offsets;  // where the rows were listed, unless in a register
};

// A TPU's DMA or a tile chip's NoC transfer. Its two ends are in bounds, and of one size
// unless it is indirect.
struct Dma {
  struct End {
    CoreId core;
    memory::Ref ref;
  };

  End source;
  End destination;
  Completion arrival;
  std::optional<Completion> departure;  // when the source is free
  uint32_t site = 0;
  std::string_view label;       // for profiles, where the kernel has no name for the memory
  bool repeats_source = false;  // of each target of a multicast after the first
  bool is_push = false;         // local, although it may have a departure
  std::shared_ptr<const Indirection> indirection;
  Stamp stamp;  // set once the probes have seen it

  bool is_remote() const { return departure && !is_push; }

  // Of an indirect DMA: calls `visit(source, destination)` for each run of consecutive rows.
  void for_each_run(const std::function<void(const memory::Ref&, const memory::Ref&)>& visit) const;
  // Calls `visit(ref)` for each part of the source, or of the destination, that is touched.
  template <typename Visit>
  void for_each_part(bool of_destination, const Visit& visit) const {
    if (!indirection || (indirection->is_scatter != of_destination &&
                         std::ranges::count(indirection->rows, Indirection::kSkipped) == 0)) {
      return visit(of_destination ? destination.ref : source.ref);
    }
    for_each_run(
        [&](const memory::Ref& from, const memory::Ref& to) { visit(of_destination ? to : from); });
  }
};

}  // namespace drypod::devices
