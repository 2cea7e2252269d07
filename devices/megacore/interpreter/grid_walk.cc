#include "drypod/devices/megacore/interpreter/grid_walk.h"

namespace drypod::megacore {

GridWalk::GridWalk(const Program& program, const Dims& bounds, CoreId id, int cores)
    : bounds_(bounds), walked_(bounds), own_(Dims::filled(bounds.size(), 0)) {
  const int core = id.core;
  std::optional<int> core_axis = program.grid.core_axis;
  int64_t shares = 1;
  for (int axis = 0; axis < program.grid.leading_parallel_axes; ++axis) {
    shares *= bounds[axis];
    if (program.names_cores && bounds[axis] == cores) core_axis = axis;
  }
  if (bounds.product() == 0) return;

  int64_t first = 0;
  if (core_axis || id.kind != CoreKind::kMain) {
    for (const auto& [axis, number] :
         {std::pair(core_axis, core), std::pair(program.grid.subcore_axis, int{id.subcore})}) {
      if (number >= (axis ? bounds[*axis] : 1)) return;
      if (!axis) continue;
      walked_[*axis] = 1;
      own_[*axis] = number;
    }
    steps_left_ = walked_.product();
  } else {
    const int64_t steps_per_share = bounds.product() / shares;
    const auto start_of = [&](int part) { return (shares * part + cores - 1) / cores; };
    first = start_of(core) * steps_per_share;
    steps_left_ = start_of(core + 1) * steps_per_share - first;
  }
  index_ = unravel(first, walked_);
}

GridWalk::GridWalk(const Dims& bounds, StepRange steps)
    : bounds_(bounds),
      walked_(bounds),
      index_(unravel(steps.first, bounds)),
      own_(Dims::filled(bounds.size(), 0)),
      steps_left_(steps.count) {}

bool GridWalk::next() {
  if (steps_left_ == 0) return false;
  --steps_left_;
  if (has_begun_) advance(index_, walked_);
  has_begun_ = true;
  return true;
}

Dims GridWalk::index() const {
  Dims index = index_;
  for (int axis = 0; axis < index.size(); ++axis) index[axis] += own_[axis];
  return index;
}

bool GridWalk::varies_on(std::span<const int> axes) const {
  return steps_left_ > 1 && std::ranges::any_of(axes, [&](int axis) { return walked_[axis] > 1; });
}

}  // namespace drypod::megacore
