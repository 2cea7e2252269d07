#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "drypod/devices/interface/target.h"
#include "drypod/scheduler/kernel.h"
#include "drypod/scheduler/plan/graph.h"

namespace drypod::scheduler::plan {

// A plan's kernels, each specialized and compiled once for a kind of chip and a combination of
// arrays. Not thread-safe. Its methods throw InputError.
class Executables {
 public:
  using Compile = std::function<std::shared_ptr<const scheduler::Kernel>(KernelSpec, ChipId like)>;

  // `pod` outlives it. Kernels' paths are relative to `folder`.
  Executables(const Pod& pod, std::filesystem::path folder, Compile compile);

  const devices::Target& target(ChipId device) const { return *targets_[kind_of(device)]; }
  // "v5p", or "the host".
  std::string describe_kind(ChipId device) const;

  // These return an executable's number: for one of the program's kernels, or for a built-in one if
  // the chip has it. `like` is any chip of the kind that will run it.
  int own(const Kernel& kernel, std::vector<ArraySpec> operands, std::vector<ArraySpec> results,
          ChipId like);
  std::optional<int> builtin(const std::string& name, const devices::Builtin& builtin, ChipId like);
  // As `builtin`, where the chip must have it.
  int required(const std::string& name, const devices::Builtin& builtin, ChipId like);

  int size() const { return static_cast<int>(kernels_.size()); }
  const std::shared_ptr<const scheduler::Kernel>& operator[](int number) const {
    return kernels_[number];
  }
  // What a dispatch passes to the chip with this logical device id.
  std::string runtime_arguments(int number, int position) const;

 private:
  size_t kind_of(ChipId device) const;
  int add(devices::Specialization specialization, ChipId like);

  const Pod& pod_;
  std::filesystem::path folder_;
  Compile compile_;
  std::vector<std::unique_ptr<devices::Target>> targets_;  // by island, and last the host's
  std::vector<std::shared_ptr<const scheduler::Kernel>> kernels_;
  std::vector<std::vector<std::string>> arguments_;  // by number, as a Specialization has them
  std::unordered_map<std::string, std::optional<int>> numbers_;
};

// "f32[8,128] tiled_8x128"
std::string describe(const ArraySpec& array);

}  // namespace drypod::scheduler::plan
