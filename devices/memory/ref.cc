#include "drypod/devices/memory/ref.h"

#include <algorithm>
#include <utility>

#include "drypod/devices/memory/poison.h"

namespace drypod::memory {
namespace {

// How many of the reference's elements share a stored one.
int fields_per_element(const Ref& ref) {
  return std::max(1, bit_width(ref.stored) / bit_width(ref.type));
}

int indices_per_stride(const Ref& ref) { return ref.folds * fields_per_element(ref); }

int pieces_per_element(const Ref& ref) {
  return std::max(1, bit_width(ref.type) / bit_width(ref.stored));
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
    if (ref.folds > 1) return false;
    if (ref.shape[rows] > 1 && ref.strides[rows] != ref.piece_stride * (bits / stored_bits)) {
      return false;
    }
    ref.strides[rows] = std::exchange(ref.piece_stride, 0);
  }
  ref.shape[rows] = ref.shape[rows] * bits / stored_bits;
  ref.valid[rows] = ref.valid[rows] * bits / stored_bits;
  return true;
}

// Moves the reference's first element along `dim`.
void skip(Ref& ref, int dim, int64_t count) {
  if (dim == ref.split_dim) {
    const int64_t place = ref.phase + count * ref.split_step;
    ref.offset += place / indices_per_stride(ref) * ref.strides[dim];
    ref.phase = static_cast<int>(place % indices_per_stride(ref));
  } else {
    ref.offset += count * ref.strides[dim];
  }
}

void take_every(Ref& ref, int dim, int64_t step) {
  (dim == ref.split_dim ? ref.split_step : ref.strides[dim]) *= step;
}

// The rows of a widened reference are not adjacent, so no stride runs on from one to the next. A
// reshape that cuts them, or joins them, splits the dimension in which the two meet.
bool reshape_with_folds(Ref& ref, const Dims& shape) {
  const int rank = shape.size();
  if (pieces_per_element(ref) == 1 || rank < 2 || ref.shape.empty() || shape.product() == 0) {
    return false;
  }
  const bool cuts = shape.back() < ref.shape.back();
  const int dim = rank - (cuts ? 2 : 1);
  const int64_t folds = cuts ? ref.shape.back() / shape.back() : ref.shape.back();
  Dims outer = shape;
  outer[dim] /= folds;
  if (cuts) outer[rank - 1] *= folds;
  if (!cuts && rank < kMaxRank) outer.push_back(folds);
  if (outer.product() != shape.product()) return false;
  std::optional<Dims> strides = reshaped_strides(ref.shape, ref.strides, outer);
  if (!strides) return false;
  ref.fold_stride = strides->back() * (cuts ? shape.back() : 1);
  if (!cuts) strides->pop_back();
  ref.shape = ref.valid = shape;
  ref.strides = *strides;
  ref.split_dim = dim;
  ref.folds = static_cast<int>(folds);
  return true;
}

// Slices a reference that is, or becomes, out of bounds. It is in bounds again if all that is left
// exists, or if nothing is left.
void slice_overrun(Ref& ref, int dim, int64_t start, int64_t size, int64_t step) {
  Overrun& overrun = ref.overrun;
  const auto count_below = [&](int64_t limit) -> int64_t {
    if (limit <= start || size < 0 || step < 0) return 0;
    return step == 0 ? size : std::min(size, (limit - start + step - 1) / step);
  };
  const int64_t first = count_below(overrun.before[dim]);
  const int64_t end = count_below(ref.valid[dim]);
  if (first < end) skip(ref, dim, start + first * step - overrun.before[dim]);
  overrun.is_total |= first >= end;
  overrun.before[dim] = static_cast<int32_t>(first);
  ref.shape[dim] = std::max<int64_t>(size, 0);
  ref.valid[dim] = end;
  take_every(ref, dim, std::max<int64_t>(step, 0));

  const bool is_whole =
      !overrun.is_total && ref.valid == ref.shape && overrun.before == Overrun().before;
  if (size != 0 && !is_whole) return;
  overrun = {};
  ref.valid = ref.shape;
}

bool is_empty_beside(const Ref& ref, int dim) {
  Dims others = ref.shape;
  others.erase(dim);
  return others.product() == 0;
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

std::optional<Ref> Ref::existing_part() const {
  if (overrun.is_total) return std::nullopt;
  Ref part = *this;
  for (int d = 0; d < shape.size(); ++d) part.valid[d] -= overrun.before[d];
  part.shape = part.valid;
  part.overrun = {};
  return part;
}

Dims Ref::existing_start() const {
  Dims start;
  for (int d = 0; d < shape.size(); ++d) start.push_back(overrun.before[d]);
  return start;
}

void Ref::slice(int dim, int64_t start, int64_t size, int64_t step) {
  const int64_t stop = size > 0 ? start + (size - 1) * step + 1 : start + size;
  if (in_bounds() && size != 0 && (size < 0 || step < 0 || start < 0 || stop > shape[dim])) {
    if (size > 0 && is_empty_beside(*this, dim)) {
      shape[dim] = valid[dim] = size;
      return;
    }
    overrun.violation = {dim, start, stop, shape[dim]};
  }
  if (!in_bounds()) return slice_overrun(*this, dim, start, size, step);

  if (size == 0) start = 0;
  skip(*this, dim, start);
  shape[dim] = size;
  int64_t left = valid[dim] - start;
  if (step != 1) {
    take_every(*this, dim, step);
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
  if (valid[dim] == 0 && in_bounds()) overrun = {.violation = {dim, 0, 1, 0}, .is_total = true};
  if (!in_bounds()) {
    std::shift_left(overrun.before.begin() + dim, overrun.before.end(), 1);
    overrun.before.back() = 0;
  }
  shape.erase(dim);
  strides.erase(dim);
  valid.erase(dim);
  if (split_dim == dim && std::exchange(folds, 1) > 1) {
    offset += std::exchange(phase, 0) * fold_stride;
  }
  if (split_dim == dim) split_dim = -1;
  if (split_dim > dim) --split_dim;
}

bool Ref::reshape(const Dims& new_shape) {
  if (!in_bounds() || shape != valid || new_shape.product() != shape.product()) return false;
  if (folds > 1) return false;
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
  if (!new_strides) return reshape_with_folds(*this, new_shape);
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
  cast.overrun.is_total |= overrun.before[rows] > 0;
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
  return pieces_per_element(ref) * (ref.split_dim >= 0 ? indices_per_stride(ref) : 1);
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
  if (bits == stored_bits) return plane;
  const int piece = index % pieces_per_element(ref);
  plane.offset += piece * ref.piece_stride;
  plane.value_shift = piece * stored_bits;

  const int first = index / pieces_per_element(ref);
  const int period = indices_per_stride(ref);
  const int64_t place = ref.phase + first * ref.split_step;
  if (bits < stored_bits) plane.memory_shift = static_cast<int>(place % period) * bits;
  if (ref.split_dim >= 0) {
    plane.dim = ref.split_dim;
    plane.first = first;
    plane.step = period;
    plane.offset += place / period * ref.strides[plane.dim] + place % period * ref.fold_stride;
    plane.strides[plane.dim] *= ref.split_step;
    plane.shape[plane.dim] = (ref.valid[plane.dim] - first + period - 1) / period;
  }
  return plane;
}

View read(std::byte* base, const Ref& ref, std::byte* spare) {
  if (ref.is_plain()) return ref.view(base);
  const int element_bytes = storage_bytes(ref.type);
  const View value = View::dense(spare, ref.shape, element_bytes);
  if (ref.valid != ref.shape || bit_width(ref.stored) < 8 || bit_width(ref.type) < 8) {
    poison(ref.type, spare, 0, ref.shape.product() * element_bytes);
  }
  for (int i = 0; i < plane_count(ref); ++i) {
    const Plane plane = plane_of(ref, i);
    const Field to{plane.elements_of(value), plane.value_shift};
    const Field from{{base + plane.offset, plane.strides}, plane.memory_shift};
    const int stored_bytes = storage_bytes(ref.stored);
    if (plane.bits >= 8 && element_bytes == simd::kLaneBytes && stored_bytes < simd::kLaneBytes) {
      insert_field(plane.shape, stored_bytes, to, from.view);
    } else if (plane.bits >= 8 && stored_bytes == simd::kLaneBytes &&
               element_bytes < stored_bytes) {
      extract_field(plane.shape, element_bytes, to.view, from);
    } else {
      copy_field(plane.shape, plane.bits, to, from);
    }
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
      ref.folds < 1 || ref.folds > size + 1 || (ref.folds > 1 && pieces_per_element(ref) == 1) ||
      ref.fold_stride < 0 || ref.fold_stride > size || ref.split_step != 1 || ref.phase < 0 ||
      ref.phase >= indices_per_stride(ref) || ref.offset < 0 || ref.offset > size ||
      ref.piece_stride < 0 || ref.piece_stride > size) {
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
