#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "drypod/devices/megacore/mosaic/ir.h"

namespace drypod::megacore {

// The live range of each value of a simplified body. Time counts ops from 1, in the order of
// `walk`.
//
// A range runs from a value's definition to its last use, and is then extended in three cases. A
// value from outside a loop lives to the end of the loop, since every turn needs it. An input of a
// fused chain lives to the chain's last op. And the source of a view lives as long as the view. The
// times of stores and synchronisations are kept too: a load may alias emulated memory, with no
// copy, if none that could change that memory falls within its range.
class LiveRanges {
 public:
  LiveRanges(const mosaic::Block& body, const std::vector<mosaic::Type>& types);

  // The last time that the value, or a view of it, can be read.
  int32_t end(mosaic::ValueId value) const { return values_[value].end; }
  // The value that this one is a view of, through any number of steps; or else itself.
  mosaic::ValueId root(mosaic::ValueId value) const { return values_[value].root; }
  // Null for a block argument.
  const mosaic::Op* definition(mosaic::ValueId value) const { return values_[value].definition; }
  // Whether the memory of `ref` may change within the live range of `value`.
  bool may_change_during(mosaic::ValueId ref, mosaic::ValueId value) const;

 private:
  struct LiveRange {
    int32_t begin = 0;
    int32_t end = 0;
    mosaic::ValueId root = mosaic::kNoValue;
    const mosaic::Op* definition = nullptr;
    bool is_moved_by_dma = false;
  };
  struct Loop {
    int32_t begin;
    std::vector<mosaic::ValueId> needed_throughout;
  };

  void visit(const mosaic::Op& op, const std::vector<mosaic::Type>& types);
  void define(mosaic::ValueId value, const mosaic::Op* definition);
  void use(mosaic::ValueId value);

  int32_t now_ = 0;
  std::vector<LiveRange> values_;
  std::vector<Loop> loops_;
  std::vector<mosaic::ValueId> views_;
  std::unordered_map<mosaic::ValueId, std::vector<int32_t>> stores_;  // times, by root
  std::vector<int32_t> syncs_;
  std::vector<int32_t> all_stores_;
  bool has_chosen_refs_ = false;  // so references with different roots may share a buffer
};

}  // namespace drypod::megacore
