#pragma once

#include <map>
#include <string>
#include <string_view>
#include <unordered_map>

#include "drypod/core/program/contents.h"
#include "drypod/scheduler/plan/graph.h"
#include "drypod/scheduler/plan/options.h"

namespace drypod::scheduler::plan {

// Throws InputError unless it is fit to be printed, and to stand before the = of an option.
void require_name(std::string_view name);

// A program's meshes, kernels and named dimensions, which its ops refer to. Throws InputError.
class Scope {
 public:
  // Adds the meshes and kernels to `graph`. The references outlive it.
  Scope(const program::Program& program, const PlanOptions& options, Graph& graph);

  // kUnplaced for the empty text.
  MeshId mesh(const std::string& on);
  int kernel(const std::string& name) const;
  Declaration declaration(const program::schema::Tensor& tensor) const;

 private:
  void add_mesh(const program::schema::Mesh& mesh);
  void add_kernel(const program::schema::Kernel& kernel);
  void bind_dims(const program::Program::Input& input, const TensorType& given);

  const program::Program::Contents& contents_;
  Graph& graph_;
  std::unordered_map<std::string, MeshId> meshes_;  // by name, or list of chips
  std::unordered_map<std::string, int> kernels_;
  // With the input that gave it.
  std::map<std::string, std::pair<int64_t, std::string>> dims_;
};

}  // namespace drypod::scheduler::plan
