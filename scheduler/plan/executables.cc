#include "drypod/scheduler/plan/executables.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "drypod/devices/factory.h"

namespace drypod::scheduler::plan {
namespace {

void append(std::string& key, int64_t number) {
  key.append(reinterpret_cast<const char*>(&number), sizeof number);
}

std::string key_of(std::string key, size_t kind, const std::vector<ArraySpec>& operands,
                   const std::vector<ArraySpec>& results) {
  key += {'\0', static_cast<char>(kind)};
  append(key, std::ssize(operands));
  for (const auto* const arrays : {&operands, &results}) {
    for (const ArraySpec& array : *arrays) {
      key += {static_cast<char>(array.type), static_cast<char>(array.layout),
              static_cast<char>(array.shape.size())};
      for (const int64_t size : array.shape) append(key, size);
    }
  }
  return key;
}

}  // namespace

Executables::Executables(const Pod& pod, std::filesystem::path folder, Compile compile)
    : pod_(pod),
      folder_(std::move(folder)),
      compile_(std::move(compile)),
      targets_(devices::make_targets(pod)) {}

std::string Executables::describe_kind(ChipId device) const {
  return device == kHostDevice ? "the host" : pod_.spec(device).name;
}

int Executables::own(const Kernel& kernel, std::vector<ArraySpec> operands,
                     std::vector<ArraySpec> results, ChipId like) {
  const std::string key = key_of(kernel.name, kind_of(like), operands, results);
  if (const std::optional<int>& known = numbers_[key]) return *known;
  if (kernel.source.family != (like == kHostDevice ? Family::kMegacore : pod_.spec(like).family)) {
    throw InputError(
        fmt::format("its kernel is for another kind of chip than {}", describe_kind(like)));
  }

  KernelSpec spec = kernel.source;
  spec.operands = std::move(operands);
  spec.results = std::move(results);
  for (int i = 0; i < spec.bindings(); ++i) {
    ArraySpec& array =
        spec.is_operand(i) ? spec.operands[i] : spec.results[i - spec.operands.size()];
    array.on_core = std::ranges::count(kernel.on_core, i) > 0;
    array.is_unused = std::ranges::count(kernel.unused, i) > 0;
    array.is_copied = std::ranges::count(kernel.copied, i) > 0;
  }
  const int number = add(target(like).specialize(std::move(spec), folder_), like);
  numbers_[key] = number;
  return number;
}

std::optional<int> Executables::builtin(const std::string& name, const devices::Builtin& builtin,
                                        ChipId like) {
  std::string key = key_of(name, kind_of(like), builtin.operands, builtin.results);
  key += {static_cast<char>(builtin.op), static_cast<char>(builtin.is_unsigned)};
  append(key, builtin.chips);
  append(key, builtin.parameter);
  const auto [entry, is_new] = numbers_.try_emplace(std::move(key));
  if (!is_new) return entry->second;
  if (std::optional<KernelSpec> spec = target(like).builtin(builtin)) {
    spec->name = name;
    entry->second = add({std::move(*spec)}, like);
  }
  return entry->second;
}

int Executables::required(const std::string& name, const devices::Builtin& builtin, ChipId like) {
  if (const std::optional<int> number = this->builtin(name, builtin, like)) return *number;
  std::vector<std::string> arrays(builtin.operands.size());
  std::ranges::transform(builtin.operands, arrays.begin(), describe);
  throw InputError(fmt::format("{} has no built-in {} for ({}){}", describe_kind(like), name,
                               fmt::join(arrays, ", "), builtin.is_unsigned ? ", unsigned" : ""));
}

size_t Executables::kind_of(ChipId device) const {
  return device == kHostDevice ? targets_.size() - 1 : pod_.island_of(device);
}

std::string Executables::runtime_arguments(int number, int position) const {
  const std::vector<std::string>& arguments = arguments_[number];
  if (arguments.size() == 1) return arguments.front();
  return position >= 0 && position < std::ssize(arguments) ? arguments[position] : "";
}

int Executables::add(devices::Specialization specialization, ChipId like) {
  kernels_.push_back(compile_(std::move(specialization.kernel), like));
  arguments_.push_back(std::move(specialization.runtime_arguments));
  return size() - 1;
}

std::string describe(const ArraySpec& array) {
  return fmt::format("{} {}", TensorType{{array.type}, array.shape}.name(),
                     drypod::name_of(array.layout));
}

}  // namespace drypod::scheduler::plan
