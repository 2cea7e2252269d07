// Random graphs on random placements and hosts, against a serial evaluation of whole matrices.
// DRYPOD_SEEDS asks for more of them.

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <cstring>
#include <numeric>
#include <random>

#include "drypod/core/program/builder.h"
#include "drypod/scheduler/plan/plan.h"
#include "test_cluster.h"

namespace drypod::scheduler {
namespace {

using Result = program::Builder::Result;

constexpr int kChips = 6;
constexpr int kOps = 14;

struct Matrix {
  // Sums and products wrap.
  template <typename Element>
  static Matrix of(int64_t rows, int64_t cols, const Element& element) {
    Matrix matrix{{rows, cols}};
    for (int64_t i = 0; i < rows * cols; ++i)
      matrix.words.push_back(static_cast<int32_t>(element(i / cols, i % cols)));
    return matrix;
  }

  // A side of one is broadcast.
  int64_t at(int64_t row, int64_t col) const {
    return words[row % shape[0] * shape[1] + col % shape[1]];
  }
  std::string type() const { return fmt::format("i32[{},{}]", shape[0], shape[1]); }
  Tensor tensor() const {
    return {{{ElementType::kI32}, shape}, Payload::copy_of(std::as_bytes(std::span(words)))};
  }

  Dims shape;
  std::vector<int32_t> words;
};

struct Node {
  std::string name;
  Matrix value;
};

class RandomProgram {
 public:
  explicit RandomProgram(uint32_t seed) : random_(seed) {
    add_mesh("line", {{"a", 2 + pick(3)}});
    add_mesh("grid", {{"a", 2}, {"b", 2 + pick(2)}});
    add_mesh("lone", {{"a", 1}});
    for (int i = 0; i < kOps; ++i) nodes_.push_back(i < 2 ? source(side(), side()) : operation());
    for (const Node& node : nodes_) {
      if (pick(3) > 0 && expected.emplace(node.name, node.value).second) builder.output(node.name);
    }
  }

  int pick(int64_t count) { return static_cast<int>(random_() % count); }

  program::Builder builder;
  std::map<std::string, Tensor> inputs;
  std::map<std::string, Matrix> expected;

 private:
  using Axes = std::vector<std::pair<std::string, int>>;

  template <typename Item>
  Item one_of(const std::vector<Item>& items) {
    return items[pick(std::ssize(items))];
  }
  int64_t side() { return one_of<int64_t>({1, 5, 12, 12, 24, 24, 132}); }
  std::string encoding() {
    return one_of<std::string>({"", "", "plain", "matmul_lhs", "elementwise", "tiled_8x128"});
  }

  void add_mesh(const std::string& name, const Axes& axes) {
    std::vector<int> chips(kChips);
    std::iota(chips.begin(), chips.end(), 0);
    std::shuffle(chips.begin(), chips.end(), random_);
    chips.resize(size_t{1} * axes[0].second * (axes.size() > 1 ? axes[1].second : 1));
    builder.mesh(name, fmt::to_string(fmt::join(chips, ",")), axes);
    meshes_[name] = axes;
  }

  Result on_mesh(const Dims& shape) {
    Result result{.on = one_of<std::string>({"line", "line", "grid", "grid", "lone"}),
                  .split = {"", ""},
                  .encoding = encoding()};
    for (const auto& [axis, size] : meshes_[result.on]) {
      if (const int dim = pick(3); dim < 2 && shape[dim] % size == 0) result.split[dim] = axis;
    }
    return result;
  }

  Result anywhere(const Dims& shape) {
    if (pick(2) == 0) return on_mesh(shape);
    return {.on = one_of<std::string>({"", "", "host", std::to_string(pick(kChips))}),
            .encoding = encoding()};
  }

  Node source(int64_t rows, int64_t cols) {
    const int kind = pick(4);
    const int number = pick(100) - 20;
    const int dim = pick(2);
    const Matrix value = Matrix::of(rows, cols, [&](int64_t row, int64_t col) -> int64_t {
      if (kind == 0) return dim == 0 ? row : col;
      return kind == 1 ? number : pick(2000) - 1000;
    });
    Result result = anywhere(value.shape);
    result.type = value.type();
    if (kind == 0) return {builder.iota(dim, result), value};
    if (kind == 1) return {builder.fill(number, result), value};
    if (kind == 2) return {builder.constant(value.tensor(), result), value};
    const std::string name = builder.input(result);
    inputs[name] = value.tensor();
    return {name, value};
  }

  Node shaped(int64_t rows, int64_t cols) {
    std::vector<Node> fitting;
    std::ranges::copy_if(nodes_, std::back_inserter(fitting),
                         [&](const Node& node) { return node.value.shape == Dims{rows, cols}; });
    return fitting.empty() ? source(rows, cols) : one_of(fitting);
  }

  Node operation() {
    const Node x = one_of(nodes_);
    switch (pick(9)) {
      case 0:
        return {builder.transfer(x.name, anywhere(x.value.shape)), x.value};
      case 1:
        return slice(x);
      case 2:
        return update(x);
      case 3:
        return matmul(x);
      case 4:
      case 5:
        return elementwise(x);
      default:
        return collective(x);
    }
  }

  Dims part_of(const Dims& whole, std::vector<int64_t>& start) {
    Dims size = whole;
    for (int d = 0; d < 2; ++d) {
      size[d] = std::min(whole[d], side());
      start.push_back(pick(whole[d] - size[d] + 1));
    }
    return size;
  }

  Node slice(const Node& x) {
    std::vector<int64_t> start;
    const Dims size = part_of(x.value.shape, start);
    return {builder.slice(x.name, start, {size[0], size[1]}, anywhere(size)),
            Matrix::of(size[0], size[1], [&](int64_t row, int64_t col) {
              return x.value.at(start[0] + row, start[1] + col);
            })};
  }

  Node update(const Node& x) {
    std::vector<int64_t> start;
    const Dims size = part_of(x.value.shape, start);
    const Node patch = shaped(size[0], size[1]);
    Matrix value = x.value;
    for_each_index(size, [&](const Dims& at) {
      value.words[(start[0] + at[0]) * value.shape[1] + start[1] + at[1]] =
          static_cast<int32_t>(patch.value.at(at[0], at[1]));
    });
    return {builder.update(x.name, patch.name, start, anywhere(value.shape)), value};
  }

  Node elementwise(const Node& x) {
    const Dims& shape = x.value.shape;
    const Node y = shaped(pick(4) == 0 ? 1 : shape[0], pick(4) == 0 ? 1 : shape[1]);
    const auto kernel = one_of<std::string>({"add", "subtract", "multiply", "maximum"});
    return {builder.dispatch(kernel, {x.name, y.name}, anywhere(shape)),
            Matrix::of(shape[0], shape[1], [&](int64_t row, int64_t col) {
              const int64_t a = x.value.at(row, col);
              const int64_t b = y.value.at(row, col);
              if (kernel == "maximum") return std::max(a, b);
              if (kernel == "multiply") return a * b;
              return kernel == "add" ? a + b : a - b;
            })};
  }

  // Of the low bytes. Either the inner dimension is split, or the operands are whole.
  Node matmul(const Node& x) {
    const int64_t depth = x.value.shape[1];
    const Node y = shaped(depth, side());
    const bool is_partial = pick(2) == 0 && depth % 2 == 0;
    const auto narrow = [&](const Node& node, const std::vector<std::string>& split) {
      Result result{.type = "i8" + node.value.type().substr(3),
                    .on = is_partial ? "grid" : std::to_string(pick(kChips))};
      if (is_partial) result.split = split;
      return builder.dispatch("convert", {node.name}, result);
    };
    const Matrix value =
        Matrix::of(x.value.shape[0], y.value.shape[1], [&](int64_t row, int64_t col) {
          int64_t sum = 0;
          for (int64_t k = 0; k < depth; ++k)
            sum += int64_t{static_cast<int8_t>(x.value.at(row, k))} *
                   static_cast<int8_t>(y.value.at(k, col));
          return sum;
        });
    const std::string product =
        builder.dispatch("matmul", {narrow(x, {"", "a"}), narrow(y, {"a", ""})},
                         is_partial ? Result() : anywhere(value.shape));
    return {is_partial ? builder.all_reduce(product, "a") : product, value};
  }

  Node collective(const Node& x) {
    const Result spread = on_mesh(x.value.shape);
    const std::string name = builder.transfer(x.name, spread);
    const std::pair<std::string, int> along = one_of(meshes_[spread.on]);
    const std::string& axis = along.first;
    const int size = along.second;
    const auto dim = static_cast<int>(std::ranges::find(spread.split, axis) - spread.split.begin());
    Dims piece = x.value.shape;
    if (dim < 2) piece[dim] /= size;
    const auto held = [&](int64_t place, int64_t row, int64_t col) {
      return x.value.at(row + (dim == 0 ? place * piece[0] : 0),
                        col + (dim == 1 ? place * piece[1] : 0));
    };
    const Result result{.encoding = encoding()};
    const int to = pick(2);
    const bool can_split = spread.split[to].empty() || to == dim;
    const int kind = pick(6);
    if (kind == 0 && dim < 2) return {builder.all_gather(name, axis, result), x.value};
    if (kind == 1 && dim < 2 && can_split && x.value.shape[to] % size == 0)
      return {builder.all_to_all(name, axis, to, result), x.value};
    if (kind == 2 && dim < 2) return permute(x.value, name, along, dim);
    if (kind == 3) {
      const int root = pick(size);
      return {builder.broadcast(name, axis, root, result),
              Matrix::of(piece[0], piece[1],
                         [&](int64_t row, int64_t col) { return held(root, row, col); })};
    }
    const auto op = one_of<std::string>({"sum", "min"});
    const Matrix folded = Matrix::of(piece[0], piece[1], [&](int64_t row, int64_t col) {
      int64_t total = held(0, row, col);
      for (int place = 1; place < size; ++place)
        total =
            op == "sum" ? total + held(place, row, col) : std::min(total, held(place, row, col));
      return total;
    });
    const bool scatters = kind == 4 && can_split && piece[to] % size == 0;
    return {scatters ? builder.reduce_scatter(name, axis, to, op, result)
                     : builder.all_reduce(name, axis, op, result),
            folded};
  }

  Node permute(const Matrix& x, const std::string& name, const std::pair<std::string, int>& along,
               int dim) {
    const int size = along.second;
    const int shift = pick(9) - 4;
    const int left_out = pick(2) == 0 && size > 1 ? pick(size) : -1;
    std::map<int, int> pairs;
    for (int from = 0; from < size; ++from) {
      if (from != left_out) pairs[from] = (from + shift + 4 * size) % size;
    }
    const int64_t length = x.shape[dim] / size;
    const Matrix value =
        Matrix::of(x.shape[0], x.shape[1], [&](int64_t row, int64_t col) -> int64_t {
          Dims from{row, col};
          from[dim] = (from[dim] + (int64_t{4} * size - shift) * length) % x.shape[dim];
          return from[dim] / length == left_out ? 0 : x.at(from[0], from[1]);
        });
    return {left_out < 0 ? builder.shift(name, along.first, shift)
                         : builder.permute(name, along.first, pairs),
            value};
  }

  std::mt19937 random_;
  std::map<std::string, Axes> meshes_;
  std::vector<Node> nodes_;
};

TEST(RandomProgramTest, MatchesASerialEvaluation) {
  const char* const asked = std::getenv("DRYPOD_SEEDS");
  const uint64_t seeds = asked != nullptr ? std::strtoul(asked, nullptr, 10) : 150;
  for (uint32_t seed = 0; seed < seeds; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    RandomProgram random(seed);
    Cluster::Options options;
    if (random.pick(3) == 0) options.run.seed = seed;
    for (ChipId device = random.pick(3) == 0 ? kHostDevice : kChips; device < kChips; ++device) {
      if (random.pick(2) == 0) options.inline_devices.push_back(device);
    }
    const int hosts = 1 + random.pick(4);
    TestCluster cluster(
        Pod::parse(seed % 2 == 0 ? "v5p:6" : "v6e:6"),
        seed % 10 == 0 && hosts > 1 ? connect_over_tcp(hosts) : connect_locally(hosts), options);

    const Plan plan(*cluster, std::move(random.builder).build());
    const Plan::Results results = plan.run(random.inputs);
    ASSERT_FALSE(results.failure) << results.failure->report();
    for (const auto& [name, value] : random.expected) {
      const Tensor& found = results.outputs.at(name);
      ASSERT_EQ(found.type.name(), value.type()) << name;
      ASSERT_EQ(std::memcmp(found.data.data(), value.words.data(), found.data.size()), 0) << name;
    }
    cluster->settle();
    ASSERT_EQ(render(cluster->journal().take(), false), "");
  }
}

}  // namespace
}  // namespace drypod::scheduler
