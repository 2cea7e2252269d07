#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "drypod/devices/megacore/interpreter/program.h"
#include "drypod/devices/memory/ref.h"
#include "drypod/devices/memory/taint.h"
#include "drypod/devices/memory/view.h"

namespace drypod::megacore {

// One core's values. A vector is a view: of the arena, of emulated memory or of a constant.
class Registers {
 public:
  Registers(const Program& program, std::byte* arena)
      : scalars_(program.initial_scalars),
        views_(program.vector_slots),
        refs_(program.ref_slots),
        arena_(arena),
        values_(program.values) {}

  int32_t& scalar(int32_t slot) { return scalars_[slot]; }
  int32_t& scalar(const Register& value) { return scalars_[value.slot]; }
  const std::vector<int32_t>& scalars() const { return scalars_; }
  memory::Ref& ref(const Register& value) { return refs_[value.slot]; }
  std::byte* at(Storage storage) const { return arena_ + storage.offset; }

  // These take scalars too. A scalar's view broadcasts to any shape.
  memory::View view(const Register& value) {
    if (!value.type.is_scalar()) return views_[value.slot];
    return {reinterpret_cast<std::byte*>(&scalars_[value.slot]), Dims::filled(kMaxRank, 0)};
  }
  void set(const Register& value, const memory::View& view) {
    if (value.type.is_scalar()) {
      std::copy_n(view.data, value.type.element_bytes(), this->view(value).data);
    } else {
      views_[value.slot] = view;
    }
  }

  // Whether any value may be undefined. Until then, `taint` must not be called.
  bool is_tracking() const { return is_tracking_; }
  memory::Taint& taint(const Register& value) { return taints_[value.id]; }
  void start_tracking() {
    taints_.resize(values_);
    is_tracking_ = true;
  }
  // Clears all masks. Call it only when no value is live.
  void stop_tracking() {
    if (!is_tracking_) return;
    for (memory::Taint& taint : taints_) taint.clear();
    is_tracking_ = false;
  }

 private:
  std::vector<int32_t> scalars_;
  std::vector<memory::View> views_;
  std::vector<memory::Ref> refs_;
  std::byte* arena_;

  int32_t values_;
  bool is_tracking_ = false;
  std::vector<memory::Taint> taints_;
};

}  // namespace drypod::megacore
