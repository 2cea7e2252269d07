#include "drypod/devices/memory/ref.h"

#include <algorithm>
#include <utility>

namespace drypod::memory {
namespace {

// How many of the reference's elements share a stored one.
int fields_per_element(const Ref& ref) {
  return std::max(1, bit_width(ref.stored) / bit_width(ref.type));
}

int64_t largest_tile(const Ref& ref, int dim) {
  const int packing = 32 / bit_width(ref.type);
  const int rank = ref.shape.size();
  if (rank == 1) return int64_t{1024} * packing;
  if (dim == rank - 1) return 128;
  return dim == rank - 2 ? 8 * packing : 1;
}

// Makes the reference count in stored elements again. Fails if it covers only part of one.
bool undo_bitcast(Ref& ref, int rows) {
  const int bits = bit_width(ref.type);
  const int stored_bits = bit_width(ref.stored);
  if (bits < stored_bits) {
    if (ref.split_dim != rows || ref.phase != 0 || ref.shape[rows] * bits % stored_bits != 0) {
      return false;
    }
    ref.split_dim = -1;
  } else if (bits > stored_bits) {
    if (ref.shape[rows] > 1 && ref.strides[rows] != ref.piece_stride * (bits / stored_bits)) {
      return false;
    }
    ref.strides[rows] = std::exchange(ref.piece_stride, 0);
  }
  ref.shape[rows] = ref.shape[rows] * bits / stored_bits;
  ref.valid[rows] = ref.valid[rows] * bits / stored_bits;
  return true;
}

}  // namespace

Ref Ref::whole(int32_t buffer, ElementType type, const Dims& shape) {
  return {.buffer = buffer,
          .type = type,
          .stored = type,
          .shape = shape,
          .strides = dense_strides(shape, storage_bytes(type)),
          .valid = shape};
}

void Ref::slice(int dim, int64_t start, int64_t size, int64_t step) {
  const int64_t stop = size > 0 ? start + (size - 1) * step + 1 : start + size;
  if (size != 0 && (size < 0 || step < 0 || start < 0 || stop > shape[dim])) {
    if (in_bounds()) violation = {dim, start, stop, shape[dim]};
    start = 0;
    step = 1;
  }
  if (size == 0) start = 0;
  if (dim == split_dim) {
    const int fields = fields_per_element(*this);
    offset += (phase + start) / fields * strides[dim];
    phase = static_cast<int>((phase + start) % fields);
  } else {
    offset += start * strides[dim];
  }
  shape[dim] = std::max<int64_t>(size, 0);
  int64_t left = valid[dim] - start;
  if (step != 1) {
    strides[dim] *= step;
    left = step > 0 ? (left + step - 1) / step : left * size;
  }
  valid[dim] = std::clamp<int64_t>(left, 0, shape[dim]);
}

void Ref::slice_tiles(int dim, int64_t start, int64_t size) {
  if (start + size > shape[dim] && start < shape[dim]) {
    for (int64_t tile = largest_tile(*this, dim); tile > 1; tile /= 2) {
      if (start % tile == 0 && start + size == round_up(shape[dim], tile)) {
        shape[dim] = start + size;
      }
    }
  }
  slice(dim, start, size);
}

void Ref::squeeze(int dim) {
  if (valid[dim] == 0 && in_bounds()) violation = {dim, 0, 1, 0};
  shape.erase(dim);
  strides.erase(dim);
  valid.erase(dim);
  if (split_dim == dim) split_dim = -1;
  if (split_dim > dim) --split_dim;
}

bool Ref::reshape(const Dims& new_shape) {
  if (shape != valid || new_shape.product() != shape.product()) return false;
  Dims from = shape;
  Dims to = new_shape;
  int new_split_dim = -1;
  if (split_dim >= 0) {
    // Reshape the stored elements instead, which needs whole ones on both sides.
    const int fields = fields_per_element(*this);
    new_split_dim = to.size() - 2;
    if (new_split_dim < 0 || split_dim != from.size() - 2 || phase != 0 ||
        to.back() != from.back() || from[split_dim] % fields != 0 ||
        to[new_split_dim] % fields != 0) {
      return false;
    }
    from[split_dim] /= fields;
    to[new_split_dim] /= fields;
  }
  const std::optional<Dims> new_strides = reshaped_strides(from, strides, to);
  if (!new_strides) return false;
  shape = valid = new_shape;
  strides = *new_strides;
  split_dim = new_split_dim;
  return true;
}

bool Ref::bitcast(ElementType new_type) {
  const int new_bits = bit_width(new_type);
  if (new_bits == bit_width(type)) {
    type = new_type;
    return true;
  }
  const int rows = shape.size() - 2;
  const int bits = bit_width(stored);
  Ref cast = *this;
  if (rows < 0 || bits == 1 || new_bits == 1 || !undo_bitcast(cast, rows) ||
      cast.shape[rows] * bits % new_bits != 0) {
    return false;
  }
  cast.shape[rows] = cast.shape[rows] * bits / new_bits;
  cast.valid[rows] = cast.valid[rows] * bits / new_bits;
  if (new_bits > bits) {
    cast.piece_stride = cast.strides[rows];
    cast.strides[rows] *= new_bits / bits;
  } else if (new_bits < bits) {
    cast.split_dim = rows;
  }
  cast.type = new_type;
  *this = cast;
  return true;
}

View Plane::elements_of(View whole) const {
  if (dim >= 0) {
    whole.data += first * whole.strides[dim];
    whole.strides[dim] *= step;
  }
  return whole;
}

int plane_count(const Ref& ref) {
  if (ref.type == ref.stored) return 1;
  if (ref.split_dim >= 0) return fields_per_element(ref);
  return std::max(1, bit_width(ref.type) / bit_width(ref.stored));
}

Plane plane_of(const Ref& ref, int index) {
  const int bits = bit_width(ref.type);
  const int stored_bits = bit_width(ref.stored);
  Plane plane{
      .shape = ref.valid,
      .offset = ref.offset,
      .strides = ref.strides,
      .bits = bits == stored_bits ? 8 * storage_bytes(ref.type) : std::min(bits, stored_bits),
      .memory_shift = 0,
      .value_shift = 0};
  if (bits > stored_bits) {
    plane.offset += index * ref.piece_stride;
    plane.value_shift = index * stored_bits;
  } else if (bits < stored_bits) {
    const int fields = stored_bits / bits;
    plane.memory_shift = (ref.phase + index) % fields * bits;
    if (ref.split_dim >= 0) {
      plane.dim = ref.split_dim;
      plane.first = index;
      plane.step = fields;
      plane.offset += (ref.phase + index) / fields * ref.strides[plane.dim];
      plane.shape[plane.dim] = (ref.valid[plane.dim] - index + fields - 1) / fields;
    }
  }
  return plane;
}

View read(std::byte* base, const Ref& ref, std::byte* spare) {
  if (ref.is_plain()) return ref.view(base);
  const int element_bytes = storage_bytes(ref.type);
  const View value = View::dense(spare, ref.shape, element_bytes);
  std::fill_n(spare, ref.shape.product() * element_bytes, std::byte{0});
  for (int i = 0; i < plane_count(ref); ++i) {
    const Plane plane = plane_of(ref, i);
    copy_field(plane.shape, plane.bits, {plane.elements_of(value), plane.value_shift},
               {{base + plane.offset, plane.strides}, plane.memory_shift});
  }
  return value;
}

void write(std::byte* base, const Ref& ref, const View& value) {
  if (ref.type == ref.stored) {
    return copy(ref.valid, storage_bytes(ref.type), ref.view(base), value);
  }
  for (int i = 0; i < plane_count(ref); ++i) {
    const Plane plane = plane_of(ref, i);
    const View memory{base + plane.offset, plane.strides};
    if (bit_width(ref.stored) < 8 && bit_width(ref.type) > bit_width(ref.stored)) {
      // The bits above a narrow stored element must be zero.
      std::byte zero{0};
      copy(plane.shape, 1, memory, {&zero, Dims::filled(plane.shape.size(), 0)});
    }
    copy_field(plane.shape, plane.bits, {memory, plane.memory_shift},
               {plane.elements_of(value), plane.value_shift});
  }
}

bool fits(const Ref& ref, int64_t size) {
  const int rank = ref.shape.size();
  if (ref.strides.size() != rank || ref.valid.size() != rank || ref.split_dim >= rank ||
      ref.phase < 0 || ref.phase >= fields_per_element(ref) || ref.offset < 0 ||
      ref.offset > size || ref.piece_stride < 0 || ref.piece_stride > size) {
    return false;
  }
  // In floating point, so that no product overflows.
  double elements = 1;
  for (int d = 0; d < rank; ++d) {
    if (ref.valid[d] < 0 || ref.valid[d] > ref.shape[d] || ref.strides[d] < 0) return false;
    elements *= static_cast<double>(std::max<int64_t>(ref.shape[d], 1));
  }
  if (elements > 0x1p48) return false;
  for (int i = 0; i < plane_count(ref); ++i) {
    const Plane plane = plane_of(ref, i);
    if (plane.shape.product() == 0) continue;
    auto end = static_cast<double>(plane.first_byte() + plane.bytes());
    for (int d = 0; d < rank; ++d) {
      end += static_cast<double>(plane.shape[d] - 1) * static_cast<double>(plane.strides[d]);
    }
    if (plane.offset < 0 || end > static_cast<double>(size)) return false;
  }
  return true;
}

}  // namespace drypod::memory
