#include "drypod/devices/megacore/interpreter/matrix_units.h"

#include <fmt/format.h>

#include <algorithm>

#include "drypod/devices/simd/matmul.h"

namespace drypod::megacore {
namespace {

using Matrix = MatrixUnits::Matrix;

constexpr int64_t kRowsOfAddress = 8;

// The lanes already hold bf16 values, so dropping their low halves is exact.
std::vector<simd::Bf16> as_bf16(const Matrix& matrix) {
  std::vector<simd::Bf16> halves(matrix.lanes.size());
  std::ranges::transform(matrix.lanes, halves.begin(),
                         [](int32_t lane) { return static_cast<simd::Bf16>(lane >> 16); });
  return halves;
}

// Sums in the same order as `tpu.matmul`.
void add_product(const Matrix& lhs, const Matrix& rhs, int32_t* sums) {
  const auto multiply = [&]<typename Lane>(const Lane* left, const Lane* right, auto* out) {
    simd::matmul({lhs.rows, rhs.columns, lhs.columns}, simd::Factor<Lane>{left, lhs.columns, false},
                 simd::Factor<Lane>{right, rhs.columns, false}, out, true);
  };
  const auto is_bf16 = [](const Matrix& matrix) {
    return matrix.type == ElementType::kBF16 || matrix.type == ElementType::kF32;
  };
  if (!is_float(lhs.type)) return multiply(lhs.lanes.data(), rhs.lanes.data(), sums);
  auto* const out = reinterpret_cast<float*>(sums);
  if (is_bf16(lhs) && is_bf16(rhs)) {
    return multiply(as_bf16(lhs).data(), as_bf16(rhs).data(), out);
  }
  multiply(reinterpret_cast<const float*>(lhs.lanes.data()),
           reinterpret_cast<const float*>(rhs.lanes.data()), out);
}

void add_taint(const Matrix& lhs, const Matrix& rhs, Matrix& results, int64_t first_row) {
  if (!lhs.taint.any() && !rhs.taint.any()) return;
  std::vector<uint8_t> rows(lhs.rows);
  std::vector<uint8_t> columns(rhs.columns);
  for (int64_t i = 0; i < std::ssize(lhs.taint.mask); ++i) {
    rows[i / lhs.columns] |= lhs.taint.mask[i];
  }
  for (int64_t i = 0; i < std::ssize(rhs.taint.mask); ++i) {
    columns[i % rhs.columns] |= rhs.taint.mask[i];
  }
  results.taint.add_origins(lhs.taint);
  results.taint.add_origins(rhs.taint);
  results.taint.mask.resize(results.lanes.size());
  uint8_t* next = &results.taint.mask[first_row * results.columns];
  for (const uint8_t row : rows) {
    for (const uint8_t column : columns) *next++ |= row | column;
  }
}

// Moves elements out, and closes the gap or leaves zeros.
template <typename Element>
std::vector<Element> take(std::vector<Element>& all, int64_t first, int64_t count, bool closes) {
  if (all.empty()) return {};
  const auto begin = all.begin() + first;
  std::vector<Element> taken(begin, begin + count);
  std::fill_n(begin, count, 0);
  if (closes) all.erase(begin, begin + count);
  return taken;
}

}  // namespace

void MatrixUnits::stage(int64_t unit, int64_t staging_register, Matrix rhs) {
  if (!units_[unit].staged.insert({staging_register, std::move(rhs)}).second) {
    halt("a staging register is pushed to twice before it is loaded",
         fmt::format("pushes to register {} of MXU {}", staging_register, unit));
  }
}

void MatrixUnits::load(int64_t unit, int64_t staging_register) {
  auto staged = units_[unit].staged.extract(staging_register);
  if (!staged) {
    halt("a staging register is loaded before it is pushed to",
         fmt::format("loads register {} of MXU {}", staging_register, unit));
  }
  units_[unit].rhs = std::move(staged.mapped());
}

void MatrixUnits::multiply(int64_t unit, const Matrix& lhs, std::optional<int64_t> accumulator) {
  Unit& state = units_[unit];
  if (!state.rhs || state.rhs->rows != lhs.columns ||
      is_float(state.rhs->type) != is_float(lhs.type)) {
    halt("the MXU has loaded no right operand that fits the left one",
         fmt::format("multiplies {}[{}, {}] on MXU {}", name_of(lhs.type), lhs.rows, lhs.columns,
                     unit));
  }
  Matrix& results = accumulator ? state.accumulators : state.queue;
  const int64_t first_row = accumulator ? *accumulator * kRowsOfAddress : results.rows;
  grow(results, first_row + lhs.rows, state.rhs->columns);
  add_product(lhs, *state.rhs, &results.lanes[first_row * results.columns]);
  add_taint(lhs, *state.rhs, results, first_row);
}

Matrix MatrixUnits::pop(int64_t unit, int64_t rows, int64_t columns,
                        std::optional<int64_t> accumulator) {
  Matrix& results = accumulator ? units_[unit].accumulators : units_[unit].queue;
  if (!accumulator && rows > results.rows) {
    halt("more is popped than the MXU's result FIFO holds",
         fmt::format("pops {} rows from MXU {}, which holds {}", rows, unit, results.rows));
  }
  const int64_t first_row = accumulator.value_or(0) * kRowsOfAddress;
  grow(results, first_row + rows, columns);
  const int64_t first = first_row * columns;
  Matrix popped{.rows = rows,
                .columns = columns,
                .lanes = take(results.lanes, first, rows * columns, !accumulator),
                .taint = {take(results.taint.mask, first, rows * columns, !accumulator),
                          results.taint.origins}};
  popped.taint.trim();
  results.taint.trim();
  if (!accumulator) results.rows -= rows;
  return popped;
}

void MatrixUnits::grow(Matrix& results, int64_t rows, int64_t columns) {
  if (results.rows > 0 && results.columns != columns) {
    halt("the rows of an MXU's results differ in width",
         fmt::format("uses {} columns, after {}", columns, results.columns));
  }
  results.rows = std::max(results.rows, rows);
  results.columns = columns;
  results.lanes.resize(results.rows * columns);
  if (results.taint.any()) results.taint.mask.resize(results.lanes.size());
}

void MatrixUnits::halt(std::string message, std::string action) {
  faults_.halt(FindingKind::kAssertion, std::move(message), std::move(action));
}

}  // namespace drypod::megacore
