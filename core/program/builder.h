#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "drypod/core/program/program.h"

namespace drypod::program {

// Builds a program in C++. Each method adds the message of the same name, which docs/programs.md
// explains. Only the text of a kernel is checked here; the rest is checked when the program is
// planned. For one thread at a time.
class Builder {
 public:
  // A tensor, as an operation declares it. One with no name is given one.
  struct Result {
    std::string name;
    std::string type;
    std::string on;
    std::vector<std::string> split;
    std::string encoding;
  };
  // A tensor's name.
  using Value = std::string;
  using Sizes = std::vector<int64_t>;

  explicit Builder(const std::string& pod = "");
  Builder(Builder&&) noexcept;
  Builder& operator=(Builder&&) noexcept;
  ~Builder();

  void dim(const std::string& name, int64_t default_size);
  void mesh(const std::string& name, const std::string& chips,
            const std::vector<std::pair<std::string, int>>& axes = {});
  // `fields` are the other fields of the kernel, in text: `mosaic { file: "k.mlir" }`. Paths are
  // relative to the working folder. Throws InputError.
  void kernel(const std::string& name, const std::string& fields);

  Value input(const Result& tensor);
  void output(const Value& tensor);
  void expect(const Value& tensor, Payload elements);

  Value dispatch(const std::string& kernel, const std::vector<Value>& operands,
                 const Result& result = {});
  // For any number of results.
  std::vector<Value> dispatch_on(const std::string& on, const std::string& kernel,
                                 const std::vector<Value>& operands,
                                 const std::vector<Result>& results = {});

  // Shares the tensor's data, and takes the result's type from it.
  Value constant(const Tensor& tensor, Result result = {});
  Value fill(double value, const Result& result);
  Value iota(int dim, const Result& result);
  Value slice(const Value& tensor, const Sizes& start, const Sizes& size,
              const Result& result = {});
  Value update(const Value& tensor, const Value& patch, const Sizes& start,
               const Result& result = {});
  Value transfer(const Value& tensor, const Result& result);

  Value all_gather(const Value& tensor, const std::string& axis, const Result& result = {});
  Value all_reduce(const Value& tensor, const std::string& axis, const std::string& op = "sum",
                   const Result& result = {});
  Value reduce_scatter(const Value& tensor, const std::string& axis, int dim,
                       const std::string& op = "sum", const Result& result = {});
  Value all_to_all(const Value& tensor, const std::string& axis, int dim,
                   const Result& result = {});
  Value broadcast(const Value& tensor, const std::string& axis, int root,
                  const Result& result = {});
  Value shift(const Value& tensor, const std::string& axis, int places, const Result& result = {});
  // `pairs` maps each source position to its destination.
  Value permute(const Value& tensor, const std::string& axis, const std::map<int, int>& pairs,
                const Result& result = {});

  Program build() &&;

 private:
  std::unique_ptr<Program::Contents> contents_;
};

}  // namespace drypod::program
