// The speed of the loops that a matmul or attention kernel spends its time in.

#include <benchmark/benchmark.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <random>

#include "drypod/core/tensor/element_type.h"
#include "drypod/devices/simd/kernels.h"
#include "drypod/devices/simd/matmul.h"

namespace drypod::simd {
namespace {

constexpr int64_t kSide = 128;
constexpr int64_t kMostElements = 1024 * 1024;

// Aligned to cache lines, and no two a multiple of a page apart.
struct alignas(64) Buffer {
  std::array<float, kMostElements + 80> floats;

  std::byte* bytes() { return reinterpret_cast<std::byte*>(floats.data()); }
};

// Two inputs, holding normal random numbers, and an output.
std::array<Buffer, 3>& buffers() {
  static std::array<Buffer, 3> all;
  [[maybe_unused]] static const bool kFilled = [] {
    std::mt19937 random(1);
    std::normal_distribution<float> normal;
    for (Buffer& buffer : all) {
      for (float& value : buffer.floats) value = normal(random);
    }
    return true;
  }();
  return all;
}

template <typename T>
void multiply(benchmark::State& state) {
  const MatmulShape shape = {.m = state.range(0), .n = state.range(2), .k = state.range(1)};
  const bool lhs_transposed = state.range(3) != 0;
  const bool rhs_transposed = state.range(4) != 0;
  auto& [left, right, out] = buffers();
  const Factor<T> lhs = {reinterpret_cast<T*>(left.bytes()), lhs_transposed ? shape.m : shape.k,
                         lhs_transposed};
  const Factor<T> rhs = {reinterpret_cast<T*>(right.bytes()), rhs_transposed ? shape.k : shape.n,
                         rhs_transposed};
  for ([[maybe_unused]] auto iteration : state) {
    matmul(shape, lhs, rhs, reinterpret_cast<T*>(out.bytes()), false);
  }
  state.counters["flops"] = {2.0 * static_cast<double>(shape.m * shape.n * shape.k),
                             benchmark::Counter::kIsIterationInvariantRate};
}

void matmul_shapes(benchmark::internal::Benchmark* family) {
  family->ArgNames({"m", "k", "n", "lhs_t", "rhs_t"})->Unit(benchmark::kMicrosecond);
  constexpr auto kShapes = std::to_array<std::array<int64_t, 3>>({{8, 128, 128},
                                                                  {32, 32, 32},
                                                                  {128, 128, 128},
                                                                  {256, 256, 256},
                                                                  {256, 1024, 512},
                                                                  {256, 512, 1024},
                                                                  {1024, 1024, 1024}});
  for (const auto& [m, k, n] : kShapes) {
    family->Args({m, k, n, 0, 0})->Args({m, k, n, 0, 1})->Args({m, k, n, 1, 0});
  }
}

BENCHMARK(multiply<float>)->Apply(matmul_shapes);
BENCHMARK(multiply<int32_t>)->Args({kSide, kSide, kSide, 0, 0})->Unit(benchmark::kMicrosecond);

// The bytes from one row to the next. A second source with rows of one element is a splat.
struct Strides {
  int64_t target = kSide * 4;
  int64_t first = kSide * 4;
  int64_t second = kSide * 4;
};

// One kernel on a block of kSide by kSide.
void block(benchmark::State& state, Kernel kernel, Strides strides = {}) {
  auto& [first, second, out] = buffers();
  const std::array<Source, 3> sources = {{{first.bytes(), strides.first, false},
                                          {second.bytes(), strides.second, strides.second == 4},
                                          {first.bytes(), strides.first, false}}};
  for ([[maybe_unused]] auto iteration : state) {
    kernel({kSide, kSide}, {out.bytes(), strides.target}, sources.data());
  }
  state.SetItemsProcessed(state.iterations() * kSide * kSide);
}

BENCHMARK_CAPTURE(block, add, lane_kernel(LaneOp::kAddF));
BENCHMARK_CAPTURE(block, subtract_column, lane_kernel(LaneOp::kSubF), {.second = 4});
BENCHMARK_CAPTURE(block, max, lane_kernel(LaneOp::kMaxF));
BENCHMARK_CAPTURE(block, divide, lane_kernel(LaneOp::kDivF));
BENCHMARK_CAPTURE(block, select, lane_kernel(LaneOp::kSelect));
BENCHMARK_CAPTURE(block, exp, lane_kernel(LaneOp::kExp));
BENCHMARK_CAPTURE(block, exp2, lane_kernel(LaneOp::kExp2));
BENCHMARK_CAPTURE(block, tanh, lane_kernel(LaneOp::kTanh));
BENCHMARK_CAPTURE(block, round_to_bf16, lane_kernel(LaneOp::kRoundToBf16));
BENCHMARK_CAPTURE(block, widen_bf16, widen_kernel(ElementType::kBF16, false), {.first = kSide * 2});
BENCHMARK_CAPTURE(block, narrow_bf16, narrow_kernel(ElementType::kBF16), {.target = kSide * 2});
BENCHMARK_CAPTURE(block, row_max, row_reduce_kernel(LaneOp::kMaxF), {.target = 4});
BENCHMARK_CAPTURE(block, row_sum, row_reduce_kernel(LaneOp::kAddF), {.target = 4});
BENCHMARK_CAPTURE(block, transpose, transpose_kernel(4));

}  // namespace
}  // namespace drypod::simd
