// Chips have only four collective kernels, which move bytes. The reductions add a local fold.

#include "drypod/scheduler/plan/collectives.h"

#include <algorithm>
#include <utility>

#include "drypod/scheduler/plan/cost.h"

namespace drypod::scheduler::plan {
namespace {

using BuiltinOp = devices::Builtin::Op;
using Kind = op::Collective::Kind;
using Values = std::vector<ValueId>;

ArraySpec bytes_of(const Dims& shape) { return {ElementType::kI8, shape}; }

// Whether cuts along the dimension lie one after another in memory.
bool is_outermost(const Dims& shape, int dim) {
  return std::all_of(shape.begin(), shape.begin() + dim, [](int64_t size) { return size == 1; });
}

class Group {
 public:
  Group(StepBuilder& builder, const op::Collective& collective, int size, bool is_unsigned)
      : builder_(builder), collective_(collective), size_(size), is_unsigned_(is_unsigned) {}

  Values lower(const Values& pieces, int split_dim) {
    if (collective_.kind == Kind::kPermute) return permute(pieces);
    if (collective_.kind == Kind::kBroadcast) {
      const ArraySpec piece = builder_.array(pieces[0]);
      const ArraySpec flat = bytes_of({piece.bytes()});
      return run("broadcast", {BuiltinOp::kBroadcast, {flat}, {flat}, size_, collective_.root},
                 pieces, piece);
    }
    Values plain =
        each(pieces, [&](ValueId value) { return builder_.converted(value, Layout::kRowMajor); });
    ArraySpec piece = builder_.array(plain[0]);
    if (collective_.kind == Kind::kAllReduce) return all_reduce(plain, piece);
    if (collective_.kind == Kind::kAllGather) return join(gather(plain, piece), piece, split_dim);
    if (collective_.kind == Kind::kAllToAll && collective_.dim == split_dim) return plain;
    piece.shape[collective_.dim] /= size_;
    const Values exchanged = exchange(cut(plain, piece, collective_.dim), piece);
    return collective_.kind == Kind::kAllToAll ? join(exchanged, piece, split_dim)
                                               : fold(exchanged, piece);
  }

 private:
  template <typename Change>
  static Values each(Values values, const Change& change) {
    for (ValueId& value : values) value = change(value);
    return values;
  }

  // A stack holds one `row` for each chip.
  ArraySpec stack_of(const ArraySpec& row) const {
    return {row.type, {size_, row.shape.product()}};
  }

  // `operands` are those of each chip in turn.
  Values run(const std::string& name, const devices::Builtin& builtin, const Values& operands,
             const ArraySpec& result) {
    const size_t count = builtin.operands.size();
    const int kernel = builder_.executables().required(name, builtin, builder_.device(operands[0]));
    step::Dispatch dispatch;
    Values results;
    for (int position = 0; position < size_; ++position) {
      const ChipId chip = builder_.device(operands[position * count]);
      dispatch.members.push_back({chip, kernel});
      results.push_back(builder_.value(chip, result));
    }
    builder_.dispatch(std::move(dispatch), {operands.begin(), operands.end()},
                      {results.begin(), results.end()}, cost_of_sending(result.bytes()));
    return results;
  }

  Values gather(const Values& rows, const ArraySpec& row) {
    return run(
        "all_gather",
        {BuiltinOp::kAllGather, {bytes_of({row.bytes()})}, {bytes_of({size_, row.bytes()})}, size_},
        rows, stack_of(row));
  }

  Values exchange(const Values& stacks, const ArraySpec& row) {
    const ArraySpec stack = bytes_of({size_, row.bytes()});
    return run("all_to_all", {BuiltinOp::kAllToAll, {stack}, {stack}, size_}, stacks,
               stack_of(row));
  }

  Values fold(const Values& stacks, const ArraySpec& row) {
    const devices::Builtin builtin{.op = collective_.fold,
                                   .operands = {stack_of(row)},
                                   .results = {{row.type, {row.shape.product()}}},
                                   .is_unsigned = is_unsigned_};
    return each(stacks,
                [&](ValueId stack) { return builder_.apply("reduce", builtin, stack, row); });
  }

  // Both algorithms add the terms in the chips' order, and so give the same bits. The one with more
  // steps moves less data.
  Values all_reduce(const Values& pieces, const ArraySpec& piece) {
    if (size_ == 2 || piece.shape.product() % size_ != 0) return fold(gather(pieces, piece), piece);
    const ArraySpec row{piece.type, {piece.shape.product() / size_}};
    Values results = gather(fold(exchange(pieces, row), row), row);
    for (const ValueId result : results) builder_.reshape(result, piece);
    return results;
  }

  // Between a stack and the array that its rows make when laid side by side along `dim`.
  std::vector<StepBuilder::BoxCopy> parts_of(ValueId source, const ArraySpec& row, int dim,
                                             bool is_stack) const {
    std::vector<StepBuilder::BoxCopy> parts;
    for (int position = 0; position < size_; ++position) {
      const Box in_stack{{position, 0}, {1, row.shape.product()}};
      Box in_array = Box::whole(row.shape);
      in_array.start[dim] = position * row.shape[dim];
      parts.push_back({source, is_stack ? in_stack : in_array, is_stack ? in_array : in_stack});
    }
    return parts;
  }

  Values cut(const Values& pieces, const ArraySpec& row, int dim) {
    if (is_outermost(row.shape, dim)) return pieces;
    return each(pieces, [&](ValueId piece) {
      return builder_.assemble(builder_.device(piece), stack_of(row),
                               parts_of(piece, row, dim, false));
    });
  }

  Values join(const Values& stacks, const ArraySpec& row, int dim) {
    ArraySpec joined = row;
    joined.shape[dim] *= size_;
    return each(stacks, [&](ValueId stack) {
      if (!is_outermost(row.shape, dim))
        return builder_.assemble(builder_.device(stack), joined, parts_of(stack, row, dim, true));
      builder_.reshape(stack, joined);
      return stack;
    });
  }

  Values permute(const Values& pieces) {
    std::vector<int32_t> targets(size_, -1);
    std::vector<int32_t> sources(size_, -1);
    for (int from = 0; from < size_ && collective_.pairs.empty(); ++from) {
      targets[from] = (from + collective_.shift % size_ + size_) % size_;
    }
    for (const auto& [from, to] : collective_.pairs) targets[from] = to;
    for (int from = 0; from < size_; ++from) {
      if (targets[from] >= 0) sources[targets[from]] = from;
    }
    const ArraySpec piece = builder_.array(pieces[0]);
    Values operands;
    for (int position = 0; position < size_; ++position) {
      const ChipId chip = builder_.device(pieces[position]);
      operands.push_back(builder_.literal(chip, {targets[position], sources[position]}));
      operands.push_back(pieces[position]);
      operands.push_back(
          builder_.fill(chip, piece, std::string(sources[position] < 0 ? 1 : 0, '\0')));
    }
    const ArraySpec flat = bytes_of({piece.bytes()});
    return run("permute",
               {BuiltinOp::kPermute, {{ElementType::kI32, {2}}, flat, flat}, {flat}, size_},
               operands, piece);
  }

  StepBuilder& builder_;
  const op::Collective& collective_;
  int size_;
  bool is_unsigned_;
};

}  // namespace

Values lower_collective(StepBuilder& builder, const op::Collective& collective,
                        const Values& pieces, std::optional<int> split_dim, bool is_unsigned) {
  if (pieces.size() == 1) return pieces;
  return Group(builder, collective, static_cast<int>(pieces.size()), is_unsigned)
      .lower(pieces, split_dim.value_or(0));
}

}  // namespace drypod::scheduler::plan
