#pragma once

#include <algorithm>
#include <array>
#include <cassert>
#include <cstdint>
#include <initializer_list>

namespace drypod {

inline constexpr int kMaxRank = 8;

// A shape, index or list of strides, held inline.
class Dims {
 public:
  Dims() = default;
  // These two are spelt out, or else GCC copies a struct of several lists with a string
  // instruction, which takes longer to start than the whole copy should.
  // NOLINTBEGIN(modernize-use-equals-default)
  Dims(const Dims& other) noexcept : values_(other.values_), size_(other.size_) {}
  Dims& operator=(const Dims& other) noexcept {
    values_ = other.values_;
    size_ = other.size_;
    return *this;
  }
  // NOLINTEND(modernize-use-equals-default)
  Dims(std::initializer_list<int64_t> values) {
    for (const int64_t value : values) push_back(value);
  }

  static Dims filled(int size, int64_t value) {
    assert(size <= kMaxRank);
    Dims dims;
    dims.values_.fill(value);
    dims.size_ = size;
    return dims;
  }

  int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  int64_t& operator[](int i) { return values_[i]; }
  int64_t operator[](int i) const { return values_[i]; }
  int64_t& back() { return values_[size_ - 1]; }
  int64_t back() const { return values_[size_ - 1]; }
  const int64_t* begin() const { return values_.data(); }
  const int64_t* end() const { return values_.data() + size_; }

  void push_back(int64_t value) {
    assert(size_ < kMaxRank);
    values_[size_++] = value;
  }
  void pop_back() { --size_; }
  void erase(int position) {
    for (int i = position; i + 1 < size_; ++i) values_[i] = values_[i + 1];
    --size_;
  }

  int64_t product() const {
    int64_t result = 1;
    for (const int64_t value : *this) result *= value;
    return result;
  }

  friend bool operator==(const Dims& a, const Dims& b) {
    bool is_equal = a.size_ == b.size_;
    for (int i = 0; is_equal && i < a.size_; ++i) is_equal = a[i] == b[i];
    return is_equal;
  }

 private:
  std::array<int64_t, kMaxRank> values_{};
  int size_ = 0;
};

// The byte strides of a row-major array.
inline Dims dense_strides(const Dims& shape, int64_t element_bytes) {
  Dims strides = shape;
  int64_t stride = element_bytes;
  for (int d = shape.size() - 1; d >= 0; --d) {
    strides[d] = stride;
    stride *= shape[d];
  }
  return strides;
}

inline int64_t dot(const Dims& index, const Dims& strides) {
  int64_t sum = 0;
  for (int d = 0; d < index.size(); ++d) sum += index[d] * strides[d];
  return sum;
}

// Steps `index` through `shape` in row-major order. Returns false when it wraps to the start.
inline bool advance(Dims& index, const Dims& shape) {
  for (int d = index.size() - 1; d >= 0; --d) {
    if (++index[d] < shape[d]) return true;
    index[d] = 0;
  }
  return false;
}

// The index of the `position`th element of `shape`, in row-major order.
inline Dims unravel(int64_t position, const Dims& shape) {
  Dims index = shape;
  for (int d = shape.size() - 1; d >= 0; --d) {
    index[d] = position % shape[d];
    position /= shape[d];
  }
  return index;
}

// Calls `visit(index)` for each element of `shape`, in row-major order.
template <typename Visit>
void for_each_index(const Dims& shape, const Visit& visit) {
  if (shape.product() == 0) return;
  Dims index = Dims::filled(shape.size(), 0);
  do {
    visit(static_cast<const Dims&>(index));
  } while (advance(index, shape));
}

inline int64_t round_up(int64_t value, int64_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

}  // namespace drypod
