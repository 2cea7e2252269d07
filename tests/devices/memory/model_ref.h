#pragma once

#include <array>
#include <cstdint>
#include <random>
#include <vector>

#include "drypod/devices/memory/ref.h"

namespace drypod::memory::test {

class Dice {
 public:
  explicit Dice(uint32_t seed) : engine_(seed) {}

  int below(int64_t limit) { return static_cast<int>(engine_() % limit); }
  std::vector<std::byte> bytes(int64_t count) {
    std::vector<std::byte> result(count);
    for (std::byte& byte : result) byte = static_cast<std::byte>(engine_());
    return result;
  }

 private:
  std::mt19937 engine_;
};

inline bool bit_at(const std::byte* data, int64_t bit) {
  return (std::to_integer<int>(data[bit / 8]) >> (bit % 8) & 1) != 0;
}

// A random reference, beside a model that lists where each bit of each element is stored.
struct ModelRef {
  using Element = std::vector<int64_t>;  // bits of the buffer, the element's lowest first

  Ref ref;
  int64_t buffer_bytes;
  Dims shape;
  std::vector<Element> elements;  // in row-major order

  explicit ModelRef(Dice& dice) {
    const ElementType type = any_type(dice);
    shape = {1 + dice.below(3), 8 << dice.below(2), 2 + dice.below(3)};
    ref = Ref::whole(0, type, shape);
    buffer_bytes = shape.product() * storage_bytes(type);
    elements.resize(shape.product());
    for (int64_t i = 0; i < shape.product(); ++i) {
      for (int bit = 0; bit < bit_width(type); ++bit) {
        elements[i].push_back(8 * i * storage_bytes(type) + bit);
      }
    }
    for (int changes = dice.below(6); changes > 0 && !shape.empty(); --changes) {
      const int choice = dice.below(4);
      if (choice == 0) {
        reshape(dice);
      } else if (choice == 1) {
        slice(dice);
      } else {
        bitcast(any_type(dice));
      }
    }
  }

 private:
  static ElementType any_type(Dice& dice) {
    static constexpr std::array kTypes = {
        ElementType::kI2,  ElementType::kI4,   ElementType::kF4E2M1FN, ElementType::kI8,
        ElementType::kI16, ElementType::kBF16, ElementType::kI32,      ElementType::kF32};
    return kTypes.at(dice.below(kTypes.size()));
  }

  const Element& at(const Dims& index) const {
    return elements[dot(index, dense_strides(shape, 1))];
  }

  template <typename Make>
  void rebuild(const Dims& new_shape, const Make& make) {
    std::vector<Element> result;
    for_each_index(new_shape, [&](const Dims& index) { result.push_back(make(index)); });
    elements = result;
    shape = new_shape;
  }

  void slice(Dice& dice) {
    const int dim = dice.below(shape.size());
    const int start = dice.below(shape[dim]);
    const int step = dim == ref.split_dim ? 1 : 1 + dice.below(2);
    Dims sliced = shape;
    sliced[dim] = 1 + dice.below((shape[dim] - 1 - start) / step + 1);
    ref.slice(dim, start, sliced[dim], step);
    rebuild(sliced, [&](Dims index) {
      index[dim] = start + index[dim] * step;
      return at(index);
    });
    if (shape[dim] == 1 && dice.below(2) == 0) {
      ref.squeeze(dim);
      shape.erase(dim);
    }
  }

  void reshape(Dice& dice) {
    const bool keeps_columns = dice.below(2) == 0;
    Dims target;
    int64_t left = shape.product() / (keeps_columns ? shape.back() : 1);
    for (int dims = dice.below(3); dims > 0; --dims) {
      const int size = 1 + dice.below(4);
      target.push_back(left % size == 0 ? size : 1);
      left /= target.back();
    }
    target.push_back(left);
    if (keeps_columns) target.push_back(shape.back());
    if (ref.reshape(target)) shape = target;
  }

  // Down each column, the bits of the rows follow one another, whatever the type.
  void bitcast(ElementType type) {
    const int old_bits = bit_width(ref.type);
    const int bits = bit_width(type);
    if (!ref.bitcast(type) || bits == old_bits) return;
    const int rows = shape.size() - 2;
    Dims cast = shape;
    cast[rows] = shape[rows] * old_bits / bits;
    rebuild(cast, [&](Dims index) {
      Element element;
      const int64_t first = index[rows] * bits;
      for (int64_t bit = first; bit < first + bits; ++bit) {
        index[rows] = bit / old_bits;
        element.push_back(at(index)[bit % old_bits]);
      }
      return element;
    });
  }
};

}  // namespace drypod::memory::test
