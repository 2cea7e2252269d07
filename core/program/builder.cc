#include "drypod/core/program/builder.h"

#include <fmt/format.h>

#include "drypod/core/base/versions.h"
#include "drypod/core/program/contents.h"
#include "drypod/core/proto/text.h"

namespace drypod::program {
namespace {

using Result = Builder::Result;
using Value = Builder::Value;

void declare(const Result& tensor, const std::string& otherwise, schema::Tensor& out) {
  out.set_name(tensor.name.empty() ? otherwise : tensor.name);
  out.set_type(tensor.type);
  out.set_on(tensor.on);
  for (const std::string& axis : tensor.split) out.add_split(axis);
  out.set_encoding(tensor.encoding);
}

schema::Op& add_op(schema::Program& program, const std::vector<Value>& operands,
                   const std::vector<Result>& results) {
  schema::Op& op = *program.add_ops();
  for (const Value& operand : operands) op.add_operands(operand);
  for (const Result& result : results) {
    const int index = op.results_size();
    declare(result, fmt::format("_{}_{}", program.ops_size() - 1, index), *op.add_results());
  }
  return op;
}

// Adds an op with one result. `describe(op)` sets its kind and fields.
template <typename Describe>
Value add(Program::Contents& contents, const std::vector<Value>& operands, const Result& result,
          const Describe& describe) {
  schema::Op& op = add_op(contents.message, operands, {result});
  describe(op);
  return op.results(0).name();
}

uint32_t add_blob(Program::Contents& contents, Payload data) {
  contents.blobs.push_back(std::move(data));
  return contents.blobs.size() - 1;
}

}  // namespace

Builder::Builder(const std::string& pod) : contents_(std::make_unique<Program::Contents>()) {
  contents_->message.set_version(kProgramVersion);
  contents_->message.set_pod(pod);
}

Builder::Builder(Builder&&) noexcept = default;
Builder& Builder::operator=(Builder&&) noexcept = default;
Builder::~Builder() = default;

void Builder::dim(const std::string& name, int64_t default_size) {
  (*contents_->message.mutable_dims())[name] = default_size;
}

void Builder::mesh(const std::string& name, const std::string& chips,
                   const std::vector<std::pair<std::string, int>>& axes) {
  schema::Mesh& mesh = *contents_->message.add_meshes();
  mesh.set_name(name);
  mesh.set_chips(chips);
  for (const auto& [axis, size] : axes) {
    schema::Mesh::Axis& added = *mesh.add_axes();
    added.set_name(axis);
    added.set_size(size);
  }
}

void Builder::kernel(const std::string& name, const std::string& fields) {
  schema::Kernel kernel;
  merge_text(fields, "the kernel " + name, kernel);
  kernel.set_name(name);
  *contents_->message.add_kernels() = std::move(kernel);
}

Value Builder::input(const Result& tensor) {
  const std::string otherwise = fmt::format("input{}", contents_->message.inputs_size());
  schema::Tensor& input = *contents_->message.add_inputs();
  declare(tensor, otherwise, input);
  return input.name();
}

void Builder::output(const Value& tensor) { contents_->message.add_outputs(tensor); }

void Builder::expect(const Value& tensor, Payload elements) {
  schema::Expectation& expectation = *contents_->message.add_expectations();
  expectation.set_tensor(tensor);
  expectation.set_blob(add_blob(*contents_, std::move(elements)));
}

Value Builder::dispatch(const std::string& kernel, const std::vector<Value>& operands,
                        const Result& result) {
  return dispatch_on("", kernel, operands, {result}).front();
}

std::vector<Value> Builder::dispatch_on(const std::string& on, const std::string& kernel,
                                        const std::vector<Value>& operands,
                                        const std::vector<Result>& results) {
  schema::Op& op = add_op(contents_->message, operands, results);
  op.set_on(on);
  op.mutable_dispatch()->set_kernel(kernel);
  std::vector<Value> names;
  for (const schema::Tensor& result : op.results()) names.push_back(result.name());
  return names;
}

Value Builder::constant(const Tensor& tensor, Result result) {
  result.type = tensor.type.name();
  return add(*contents_, {}, result, [&](schema::Op& op) {
    op.mutable_constant()->set_blob(add_blob(*contents_, tensor.data));
  });
}

Value Builder::fill(double value, const Result& result) {
  return add(*contents_, {}, result, [&](schema::Op& op) { op.mutable_fill()->set_value(value); });
}

Value Builder::iota(int dim, const Result& result) {
  return add(*contents_, {}, result, [&](schema::Op& op) { op.mutable_iota()->set_dim(dim); });
}

Value Builder::slice(const Value& tensor, const Sizes& start, const Sizes& size,
                     const Result& result) {
  return add(*contents_, {tensor}, result, [&](schema::Op& op) {
    op.mutable_slice()->mutable_start()->Add(start.begin(), start.end());
    op.mutable_slice()->mutable_size()->Add(size.begin(), size.end());
  });
}

Value Builder::update(const Value& tensor, const Value& patch, const Sizes& start,
                      const Result& result) {
  return add(*contents_, {tensor, patch}, result, [&](schema::Op& op) {
    op.mutable_update()->mutable_start()->Add(start.begin(), start.end());
  });
}

Value Builder::transfer(const Value& tensor, const Result& result) {
  return add(*contents_, {tensor}, result, [](schema::Op& op) { op.mutable_transfer(); });
}

Value Builder::all_gather(const Value& tensor, const std::string& axis, const Result& result) {
  return add(*contents_, {tensor}, result,
             [&](schema::Op& op) { op.mutable_all_gather()->set_axis(axis); });
}

Value Builder::all_reduce(const Value& tensor, const std::string& axis, const std::string& op,
                          const Result& result) {
  return add(*contents_, {tensor}, result, [&](schema::Op& added) {
    added.mutable_all_reduce()->set_axis(axis);
    added.mutable_all_reduce()->set_op(op);
  });
}

Value Builder::reduce_scatter(const Value& tensor, const std::string& axis, int dim,
                              const std::string& op, const Result& result) {
  return add(*contents_, {tensor}, result, [&](schema::Op& added) {
    added.mutable_reduce_scatter()->set_axis(axis);
    added.mutable_reduce_scatter()->set_dim(dim);
    added.mutable_reduce_scatter()->set_op(op);
  });
}

Value Builder::all_to_all(const Value& tensor, const std::string& axis, int dim,
                          const Result& result) {
  return add(*contents_, {tensor}, result, [&](schema::Op& op) {
    op.mutable_all_to_all()->set_axis(axis);
    op.mutable_all_to_all()->set_dim(dim);
  });
}

Value Builder::broadcast(const Value& tensor, const std::string& axis, int root,
                         const Result& result) {
  return add(*contents_, {tensor}, result, [&](schema::Op& op) {
    op.mutable_broadcast()->set_axis(axis);
    op.mutable_broadcast()->set_root(root);
  });
}

Value Builder::shift(const Value& tensor, const std::string& axis, int places,
                     const Result& result) {
  return add(*contents_, {tensor}, result, [&](schema::Op& op) {
    op.mutable_permute()->set_axis(axis);
    op.mutable_permute()->set_shift(places);
  });
}

Value Builder::permute(const Value& tensor, const std::string& axis,
                       const std::map<int, int>& pairs, const Result& result) {
  return add(*contents_, {tensor}, result, [&](schema::Op& op) {
    op.mutable_permute()->set_axis(axis);
    for (const auto& [from, to] : pairs) {
      schema::Permute::Pair& pair = *op.mutable_permute()->add_pairs();
      pair.set_from(from);
      pair.set_to(to);
    }
  });
}

Program Builder::build() && { return Program(std::move(contents_)); }

}  // namespace drypod::program
