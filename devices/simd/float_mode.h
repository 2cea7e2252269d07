#pragma once

namespace drypod::simd {

// While it lives, this thread's arithmetic rounds to nearest and takes subnormals for zeros, as a
// TPU's is believed to. So results do not depend on the mode that the thread inherited.
class FloatMode {
 public:
  FloatMode();
  FloatMode(const FloatMode&) = delete;
  FloatMode& operator=(const FloatMode&) = delete;
  ~FloatMode();

 private:
  unsigned saved_;
};

}  // namespace drypod::simd
