#include "drypod/devices/memory/view.h"

#include <array>
#include <cstring>

namespace drypod::memory {
namespace {

constexpr int kMostOperands = kMostSources + 1;

// Loops over several arrays at once, innermost first, with dimensions merged where all allow it.
// The innermost loop steps each array by one element or not at all.
struct Loops {
  int depth = 1;
  std::array<int64_t, kMaxRank + 2> sizes;
  std::array<std::array<int64_t, kMostOperands>, kMaxRank + 2> strides;

  Loops(const Dims& shape, std::span<const Operand> operands) {
    sizes[0] = 1;
    for (size_t i = 0; i < operands.size(); ++i) strides[0][i] = operands[i].element_bytes;
    for (int d = shape.size() - 1; d >= 0; --d) {
      if (shape[d] == 1) continue;
      bool merges = true;
      bool can_be_innermost = depth == 1 && sizes[0] == 1;
      for (size_t i = 0; i < operands.size(); ++i) {
        const int64_t stride = operands[i].view->strides[d];
        strides[depth][i] = stride;
        merges &= stride == strides[depth - 1][i] * sizes[depth - 1];
        can_be_innermost &= stride == operands[i].element_bytes || (stride == 0 && i > 0);
      }
      if (can_be_innermost) {
        strides[0] = strides[1];
        sizes[0] = shape[d];
      } else if (merges) {
        sizes[depth - 1] *= shape[d];
      } else {
        sizes[depth++] = shape[d];
      }
    }
    if (depth == 1) {
      strides[1].fill(0);
      sizes[depth++] = 1;
    }
  }
};

// operands[0] is the target.
template <typename Kernel>
void for_each_block(const Dims& shape, std::span<const Operand> operands, const Kernel& kernel) {
  if (shape.product() == 0) return;
  const Loops loops(shape, operands);
  std::array<int64_t, kMaxRank + 2> index{};
  std::array<std::byte*, kMostOperands> data{};
  std::array<simd::Source, kMostSources> sources{};
  for (size_t i = 0; i < operands.size(); ++i) data[i] = operands[i].view->data;
  while (true) {
    for (size_t i = 1; i < operands.size(); ++i) {
      sources[i - 1] = {data[i], loops.strides[1][i], loops.strides[0][i] == 0};
    }
    kernel(simd::Extent{loops.sizes[1], loops.sizes[0]}, simd::Target{data[0], loops.strides[1][0]},
           sources.data());
    int level = 2;
    for (; level < loops.depth; ++level) {
      const bool wraps = ++index[level] == loops.sizes[level];
      const int64_t steps = wraps ? 1 - loops.sizes[level] : 1;
      for (size_t i = 0; i < operands.size(); ++i) data[i] += steps * loops.strides[level][i];
      if (!wraps) break;
      index[level] = 0;
    }
    if (level == loops.depth) return;
  }
}

// Goes a cache line at a time, since the compiler does not vectorise a plain loop.
template <typename Element>
void fill(std::byte* to, const std::byte* element, size_t bytes) {
  std::array<Element, 64 / sizeof(Element)> line;
  std::memcpy(line.data(), element, sizeof(Element));
  if (line[0] == 0 || sizeof(Element) == 1) {
    std::memset(to, static_cast<uint8_t>(line[0]), bytes);
    return;
  }
  line.fill(Element{line[0]});
  for (; bytes >= sizeof line; bytes -= sizeof line, to += sizeof line) {
    std::memcpy(to, line.data(), sizeof line);
  }
  std::memcpy(to, line.data(), bytes);
}

template <typename Element>
void copy_block(simd::Extent extent, simd::Target target, const simd::Source* source) {
  const auto row_bytes = static_cast<size_t>(extent.cols) * sizeof(Element);
  const auto for_each_row = [extent, target, from = *source](const auto& copy_row) {
    for (int64_t row = 0; row < extent.rows; ++row) {
      copy_row(target.data + row * target.row_stride, from.data + row * from.row_stride);
    }
  };
  if (extent.cols == 1) {
    for_each_row(
        [](std::byte* to, const std::byte* from) { std::memmove(to, from, sizeof(Element)); });
  } else if (source->splat) {
    for_each_row([&](std::byte* to, const std::byte* from) { fill<Element>(to, from, row_bytes); });
  } else {
    for_each_row([&](std::byte* to, const std::byte* from) { std::memmove(to, from, row_bytes); });
  }
}

// Copies with the SIMD transpose if the source's adjacent elements run along another dimension
// than the target's.
bool copy_transposed(const Dims& shape, int element_bytes, const View& target, const View& source) {
  const int last = shape.size() - 1;
  if (last < 1 || shape[last] < 4 || target.strides[last] != element_bytes ||
      source.strides[last] <= element_bytes) {
    return false;
  }
  int across = last - 1;
  while (across >= 0 && (shape[across] < 4 || source.strides[across] != element_bytes)) --across;
  if (across < 0) return false;

  const simd::Kernel kernel = simd::transpose_kernel(element_bytes);
  Dims outer = shape;
  outer[across] = outer[last] = 1;
  for_each_index(outer, [&](const Dims& index) {
    const simd::Source from{source.data + dot(index, source.strides), source.strides[last], false};
    kernel({shape[last], shape[across]},
           {target.data + dot(index, target.strides), target.strides[across]}, &from);
  });
  return true;
}

const std::byte* end_of(const Dims& shape, Operand operand) {
  int64_t last = 0;
  for (int d = 0; d < shape.size(); ++d) last += (shape[d] - 1) * operand.view->strides[d];
  return operand.view->data + last + operand.element_bytes;
}

}  // namespace

void map(simd::Kernel kernel, const Dims& shape, Operand target, std::span<const Operand> sources) {
  std::array<Operand, kMostOperands> operands{target};
  for (size_t i = 0; i < sources.size(); ++i) operands[i + 1] = sources[i];
  for_each_block(shape, {operands.data(), sources.size() + 1}, kernel);
}

void copy(const Dims& shape, int element_bytes, const View& target, const View& source) {
  if (same_elements(shape, target, source)) return;
  if (is_dense(shape, element_bytes, target) && is_dense(shape, element_bytes, source)) {
    std::copy_n(source.data, shape.product() * element_bytes, target.data);
    return;
  }
  if (copy_transposed(shape, element_bytes, target, source)) return;
  const std::array<Operand, 2> operands{{{&target, element_bytes}, {&source, element_bytes}}};
  const simd::Kernel kernel = element_bytes == 4   ? copy_block<uint32_t>
                              : element_bytes == 2 ? copy_block<uint16_t>
                                                   : copy_block<uint8_t>;
  for_each_block(shape, operands, kernel);
}

std::vector<uint32_t> widen(const Dims& shape, ElementType type, const View& source,
                            bool is_signed) {
  std::vector<uint32_t> lanes(shape.product());
  if (lanes.empty()) return lanes;
  const View target = View::dense(lanes.data(), shape, simd::kLaneBytes);
  map(simd::widen_kernel(type, is_signed && type != ElementType::kI1), shape,
      {&target, simd::kLaneBytes}, {{{&source, storage_bytes(type)}}});
  return lanes;
}

void copy_field(const Dims& shape, int bits, const Field& target, const Field& source) {
  const View to{target.view.data + target.shift / 8, target.view.strides};
  const View from{source.view.data + source.shift / 8, source.view.strides};
  if (bits % 8 == 0) return copy(shape, bits / 8, to, from);

  const auto field = static_cast<std::byte>((1 << bits) - 1);
  const int to_shift = target.shift % 8;
  const int from_shift = source.shift % 8;
  const std::array<Operand, 2> operands{{{&to, 1}, {&from, 1}}};
  for_each_block(
      shape, operands, [&](simd::Extent extent, simd::Target out, const simd::Source* in) {
        for (int64_t row = 0; row < extent.rows; ++row) {
          for (int64_t col = 0; col < extent.cols; ++col) {
            const std::byte value = in->data[row * in->row_stride + (in->splat ? 0 : col)];
            std::byte& byte = out.data[row * out.row_stride + col];
            byte = (byte & ~(field << to_shift)) | ((value >> from_shift) & field) << to_shift;
          }
        }
      });
}

void insert_field(const Dims& shape, int bytes, const Field& target, const View& source) {
  int32_t shift = target.shift;
  const View shifts{reinterpret_cast<std::byte*>(&shift), Dims::filled(shape.size(), 0)};
  const Operand words{&target.view, simd::kLaneBytes};
  map(simd::insert_kernel(bytes), shape, words,
      {{{&source, bytes}, {&shifts, sizeof shift}, words}});
}

void extract_field(const Dims& shape, int bytes, const View& target, const Field& source) {
  int32_t shift = source.shift;
  const View shifts{reinterpret_cast<std::byte*>(&shift), Dims::filled(shape.size(), 0)};
  map(simd::extract_kernel(bytes), shape, {&target, bytes},
      {{{&source.view, simd::kLaneBytes}, {&shifts, sizeof shift}}});
}

bool is_dense(const Dims& shape, int element_bytes, const View& view) {
  int64_t stride = element_bytes;
  for (int d = shape.size() - 1; d >= 0; --d) {
    if (shape[d] != 1 && view.strides[d] != stride) return false;
    stride *= shape[d];
  }
  return true;
}

bool same_elements(const Dims& shape, const View& a, const View& b) {
  if (a.data != b.data) return false;
  for (int d = 0; d < shape.size(); ++d) {
    if (shape[d] != 1 && a.strides[d] != b.strides[d]) return false;
  }
  return true;
}

bool may_overlap(const Dims& shape, Operand a, Operand b) {
  return a.view->data < end_of(shape, b) && b.view->data < end_of(shape, a);
}

std::optional<Dims> reshaped_strides(const Dims& shape, const Dims& strides,
                                     const Dims& new_shape) {
  Dims result = Dims::filled(new_shape.size(), 0);
  if (shape.product() == 0) return result;
  // Old dimensions are taken from the back, into a run of `left` elements `step` apart.
  int next = shape.size() - 1;
  int64_t left = 1;
  int64_t step = shape.empty() ? 0 : strides.back();
  for (int d = new_shape.size() - 1; d >= 0; --d) {
    for (; left % new_shape[d] != 0; --next) {
      if (next < 0) return std::nullopt;
      if (shape[next] == 1) continue;
      if (left == 1) step = strides[next];
      if (strides[next] != step * left) return std::nullopt;
      left *= shape[next];
    }
    result[d] = step;
    step *= new_shape[d];
    left /= new_shape[d];
  }
  return result;
}

}  // namespace drypod::memory
