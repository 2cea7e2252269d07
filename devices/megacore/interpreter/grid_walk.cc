#include "drypod/devices/megacore/interpreter/grid_walk.h"

namespace drypod::megacore {

GridWalk::GridWalk(const Program& program, const Dims& bounds, int core, int cores)
    : bounds_(bounds), walked_(bounds), core_(core) {
  int64_t shares = 1;
  for (int axis = 0; axis < program.grid.leading_parallel_axes; ++axis) {
    shares *= bounds[axis];
    if (program.names_cores && bounds[axis] == cores) core_axis_ = axis;
  }
  if (bounds.product() == 0) return;

  int64_t first = 0;
  if (core_axis_ >= 0) {
    walked_[core_axis_] = 1;
    steps_left_ = walked_.product();
  } else {
    const int64_t steps_per_share = bounds.product() / shares;
    const auto start_of = [&](int part) { return (shares * part + cores - 1) / cores; };
    first = start_of(core) * steps_per_share;
    steps_left_ = start_of(core + 1) * steps_per_share - first;
  }
  index_ = unravel(first, walked_);
}

bool GridWalk::next() {
  if (steps_left_ == 0) return false;
  --steps_left_;
  if (has_begun_) advance(index_, walked_);
  has_begun_ = true;
  return true;
}

Dims GridWalk::index() const {
  Dims index = index_;
  if (core_axis_ >= 0) index[core_axis_] = core_;
  return index;
}

bool GridWalk::varies_on(std::span<const int> axes) const {
  return steps_left_ > 1 && std::ranges::any_of(axes, [&](int axis) { return walked_[axis] > 1; });
}

}  // namespace drypod::megacore
