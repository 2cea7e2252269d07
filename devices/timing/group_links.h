#pragma once

#include <span>
#include <vector>

#include "drypod/devices/timing/op_price.h"

namespace drypod::timing {

// The links that the groups of a collective have, when all of those groups run at once.
class GroupLinks {
 public:
  // `chips` has each group's members in turn. Pairs for a permutation are groups of two.
  GroupLinks(const Hardware& hardware, std::span<const ChipId> chips, int size, bool are_pairs);

  Price price(const proto::Module::Collective& collective) const;

 private:
  bool take_box(std::span<const ChipId> group);
  void take_routes(std::span<const ChipId> chips, int size, bool are_pairs);

  const Hardware& hardware_;
  const Spec& spec_;
  double members_ = 1;  // the two devices of one physical chip count as one, unless they are all
  uint32_t carriers_ = 0;
  double latency_ = 0;
  double efficiency_ = 1;
  // For each byte that a member receives, when the others' bytes may come by any link.
  double seconds_to_gather_ = 0;
  // For each byte that a member holds, when each other member is to get a share of its own.
  double seconds_to_exchange_ = 0;
};

}  // namespace drypod::timing
