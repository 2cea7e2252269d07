#include "drypod/devices/megacore/compiler/chain.h"

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "drypod/devices/megacore/interpreter/interpreter.h"

namespace drypod::megacore {
namespace {

using memory::kMostSources;
using memory::Operand;
using memory::View;

constexpr int64_t kStripElements = 2048;
// Of one chain: the values that it takes, and then those of its steps.
constexpr size_t kMostValues = 96;

// Where a value can be computed straight into the target of its store without overwriting a source.
std::optional<View> place_in_memory(Interpreter& core, const VectorStep& step,
                                    std::span<const Register> sources) {
  if (!step.store) return std::nullopt;
  const memory::Ref ref = step.store->locate(core.registers());
  if (!ref.in_bounds() || !ref.is_plain()) return std::nullopt;
  const View place = ref.view(core.port().buffer(ref.buffer).data_to_write(ref));
  const int bytes = step.result.type.element_bytes();
  const bool is_safe = std::ranges::all_of(sources, [&](const Register& source) {
    const View view = core.registers().view(source);
    const int source_bytes = source.type.element_bytes();
    return !memory::may_overlap(ref.shape, {&place, bytes}, {&view, source_bytes}) ||
           (source_bytes == bytes && same_elements(ref.shape, place, view));
  });
  return is_safe ? std::optional(place) : std::nullopt;
}

// A vector as rows of its last dimension.
struct Rows {
  std::byte* data;
  int64_t stride;
  int64_t strip_stride;  // 0 if each strip takes the place of the last
  bool is_splat;
};

std::optional<Rows> as_rows(const Dims& shape, const View& view, int bytes, int64_t strip_rows) {
  const int last = shape.size() - 1;
  const int64_t step = shape[last] == 1 ? 0 : view.strides[last];
  if (step != 0 && step != bytes) return std::nullopt;
  int64_t rows = 1;
  int64_t stride = 0;
  for (int d = last - 1; d >= 0; --d) {
    if (rows == 1 && shape[d] > 1) stride = view.strides[d];
    if (shape[d] > 1 && view.strides[d] != stride * rows) return std::nullopt;
    rows *= shape[d];
  }
  return Rows{view.data, stride, stride * strip_rows, step == 0};
}

// Runs a chain's steps as one instruction. The vectors are seen as rows, and cut into strips of
// about kStripElements; all steps run on one strip before the next. A result that nothing outside
// the chain reads gets room for just one strip, and a broadcast one is computed for a single row or
// column. If an input is undefined somewhere, or its strides do not form rows, the steps' own
// instructions run instead.
class Chain {
 public:
  Chain(Builder& builder, std::vector<VectorStep> steps)
      : steps_(std::move(steps)),
        shape_(steps_[0].result.type.shape),
        rows_(shape_.product() / shape_.back()),
        strip_rows_(std::clamp<int64_t>(kStripElements / shape_.back(), 1, rows_)) {
    for (const VectorStep& step : steps_) {
      for (const Register& source : step.sources) {
        if (index_of(source) == values()) inputs_.push_back(source);
      }
    }
    RangeAllocator strips;
    const int64_t strip_bytes =
        round_up(strip_rows_ * shape_.back() * simd::kLaneBytes, kCacheLine);
    for (int32_t i = 0; i < std::ssize(steps_); ++i) {
      Link& link = links_.emplace_back();
      for (const Register& source : steps_[i].sources) link.sources.push_back(index_of(source));
      if (builder.outlives_op(steps_[i].result)) continue;
      link.strip = strips.take(strip_bytes, i, last_use(steps_[i].result));
    }
    strips_ = builder.scratch(strips.extent());
  }

  size_t values() const { return inputs_.size() + steps_.size(); }

  void operator()(Interpreter& core) const {
    std::array<Rows, kMostValues> rows;
    Registers& registers = core.registers();
    const auto is_undefined = [&](const Register& input) { return registers.taint(input).any(); };
    if ((registers.is_tracking() && std::ranges::any_of(inputs_, is_undefined)) ||
        !lay_out(core, rows)) {
      return steps_[0](core);
    }
    for (size_t i = 0; registers.is_tracking() && i < steps_.size(); ++i)
      registers.taint(steps_[i].result).clear();
    for (int64_t strip = 0; strip * strip_rows_ < rows_; ++strip) compute(strip, rows);
    core.jump(steps_.back().address + 1);
  }

 private:
  struct Link {
    std::vector<size_t> sources;
    std::optional<int64_t> strip;  // its offset, if nothing after the chain needs the result
  };

  // `values()` if it is none of them.
  size_t index_of(const Register& value) const {
    const auto input = std::ranges::find(inputs_, value.id, &Register::id);
    if (input != inputs_.end()) return input - inputs_.begin();
    const auto step = std::ranges::find_if(
        steps_, [&](const VectorStep& each) { return each.result.id == value.id; });
    return inputs_.size() + (step - steps_.begin());
  }

  int32_t last_use(const Register& value) const {
    auto step = static_cast<int32_t>(steps_.size()) - 1;
    while (step > 0 && std::ranges::count(steps_[step].sources, value.id, &Register::id) == 0) {
      --step;
    }
    return step;
  }

  // Also sets the registers of the results that outlive the chain. Returns false if an input cannot
  // be seen as rows.
  bool lay_out(Interpreter& core, std::span<Rows> rows) const {
    Registers& registers = core.registers();
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const std::optional<Rows> input =
          as_rows(shape_, registers.view(inputs_[i]), inputs_[i].type.element_bytes(), strip_rows_);
      if (!input) return false;
      rows[i] = *input;
    }
    for (size_t i = 0; i < steps_.size(); ++i) {
      bool has_rows = false;
      bool is_splat = true;
      for (const size_t source : links_[i].sources) {
        has_rows |= rows[source].stride != 0;
        is_splat &= rows[source].is_splat;
      }
      const int64_t width = steps_[i].result.type.element_bytes() * (is_splat ? 1 : shape_.back());
      Rows& result = rows[inputs_.size() + i];
      result = {registers.at(strips_) + links_[i].strip.value_or(0), has_rows ? width : 0, 0,
                is_splat};
      if (!links_[i].strip) place_result(core, steps_[i], result);
    }
    return true;
  }

  void place_result(Interpreter& core, const VectorStep& step, Rows& rows) const {
    Dims shape = rows.stride != 0 ? shape_ : Dims::filled(shape_.size(), 1);
    shape.back() = rows.is_splat ? 1 : shape_.back();
    const int bytes = step.result.type.element_bytes();
    const std::optional<View> place =
        shape == shape_ ? place_in_memory(core, step, inputs_) : std::nullopt;
    const View view = place && as_rows(shape_, *place, bytes, strip_rows_)
                          ? *place
                          : View::spread(core.registers().at(step.storage), shape, bytes);
    rows = *as_rows(shape_, view, bytes, strip_rows_);
    core.registers().set(step.result, view);
  }

  void compute(int64_t strip, std::span<const Rows> rows) const {
    const int64_t height = std::min(strip_rows_, rows_ - strip * strip_rows_);
    const auto start_of = [&](const Rows& value) {
      return value.data + strip * value.strip_stride;
    };
    std::array<simd::Source, kMostSources> sources{};
    for (size_t i = 0; i < steps_.size(); ++i) {
      std::ranges::transform(links_[i].sources, sources.begin(), [&](size_t source) {
        return simd::Source{start_of(rows[source]), rows[source].stride, rows[source].is_splat};
      });
      const Rows& result = rows[inputs_.size() + i];
      steps_[i].kernel({result.stride != 0 ? height : 1, result.is_splat ? 1 : shape_.back()},
                       {start_of(result), result.stride}, sources.data());
    }
  }

  std::vector<VectorStep> steps_;
  Dims shape_;
  int64_t rows_;
  int64_t strip_rows_;
  std::vector<Register> inputs_;
  std::vector<Link> links_;  // by step
  Storage strips_;
};

}  // namespace

void VectorStep::operator()(Interpreter& core) const {
  Registers& registers = core.registers();
  std::array<View, kMostSources> views;
  std::array<Operand, kMostSources> all{};
  Dims shape = Dims::filled(result.type.shape.size(), 1);
  for (size_t i = 0; i < sources.size(); ++i) {
    views[i] = registers.view(sources[i]);
    all[i] = {&views[i], sources[i].type.element_bytes()};
    for (int d = 0; d < shape.size(); ++d) {
      if (views[i].strides[d] != 0) shape[d] = result.type.shape[d];
    }
  }
  const std::span<const Operand> operands(all.data(), sources.size());
  const int bytes = result.type.element_bytes();
  const std::optional<View> place =
      shape == result.type.shape ? place_in_memory(core, *this, sources) : std::nullopt;
  const View target = place ? *place : View::spread(registers.at(storage), shape, bytes);
  map(kernel, shape, {&target, bytes}, operands);
  registers.set(result, target);
}

void fuse(Builder& builder, std::vector<VectorStep> steps) {
  if (steps.size() < 2 || steps[0].result.type.shape.empty()) return;
  const size_t first = steps[0].address;
  if (builder.next_address() - first != steps.size()) return;
  std::vector<Instruction>& code = builder.program().code;
  Chain chain(builder, std::move(steps));
  if (chain.values() > kMostValues) return;
  int64_t cost = 0;
  for (size_t address = first; address < code.size(); ++address) cost += code[address].cost;
  code[first].cost = static_cast<int32_t>(std::min<int64_t>(cost, INT32_MAX));
  code[first].run = std::move(chain);
}

}  // namespace drypod::megacore
