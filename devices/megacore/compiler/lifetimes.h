#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "drypod/devices/megacore/mosaic/ir.h"

namespace drypod::megacore {

// When each value of a simplified body is needed. Time counts ops from 1, in the order of `walk`.
class Lifetimes {
 public:
  Lifetimes(const mosaic::Block& body, const std::vector<mosaic::Type>& types);

  // The last time that the value, or a view of it, can be read.
  int32_t end(mosaic::ValueId value) const { return values_[value].end; }
  // The value that this one is a view of, through any number of steps; or else itself.
  mosaic::ValueId root(mosaic::ValueId value) const { return values_[value].root; }
  // Null for a block argument.
  const mosaic::Op* definition(mosaic::ValueId value) const { return values_[value].definition; }
  // Whether the memory of `ref` may change between the two ends of `value`'s life.
  bool may_change_during(mosaic::ValueId ref, mosaic::ValueId value) const;

 private:
  struct Life {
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
  std::vector<Life> values_;
  std::vector<Loop> loops_;
  std::vector<mosaic::ValueId> views_;
  std::unordered_map<mosaic::ValueId, std::vector<int32_t>> stores_;  // times, by root
  std::vector<int32_t> syncs_;
};

}  // namespace drypod::megacore
