#include "drypod/devices/tile/lowering/lower.h"

#include <algorithm>
#include <map>
#include <utility>

#include "drypod/core/base/text.h"
#include "drypod/devices/tile/api/drypod/abi.h"
#include "drypod/devices/tile/lowering/kernel.h"
#include "drypod/devices/tile/lowering/memory.h"

namespace drypod::tile {
namespace {

namespace schema = proto::tile;
using schema::Image;

constexpr uint32_t kMostChips = 1 << 16;

Definitions define_names(const schema::Program& program, const Geometry& geometry) {
  Definitions definitions{{{"grid_x", {geometry.width()}}, {"grid_y", {geometry.height()}}}};
  if (program.chips() > kMostChips) throw InputError("it is for too many chips");
  if (program.chips() != 0) definitions.values["chips"] = {program.chips()};
  for (const std::string& text : program.let()) {
    auto [name, formula] = parse_assignment(text);
    require_identifier(name);
    if (definitions.values.contains(name) ||
        !definitions.formulas.try_emplace(name, std::move(formula)).second) {
      throw InputError(in_quotes(name) + " is defined twice");
    }
  }
  return definitions;
}

void require_free_processors(const Image::Chip& chip, const Geometry& geometry) {
  std::map<std::pair<uint32_t, uint32_t>, const Image::Kernel*> owners;
  for (const Image::Kernel& kernel : chip.kernels()) {
    for (const Image::Kernel::Instance& instance : kernel.instances()) {
      const auto [owner, is_new] =
          owners.try_emplace({instance.core(), kernel.first_processor()}, &kernel);
      if (is_new) continue;
      throw InputError(fmt::format("{} and {} need the same processor of core {}",
                                   in_quotes(owner->second->name()), in_quotes(kernel.name()),
                                   geometry.core_name(instance.core())));
    }
  }
}

class Lowering {
 public:
  Lowering(const schema::Program& program, const KernelSpec& kernel,
           const std::filesystem::path& folder, const Geometry& geometry)
      : program_(program), kernel_(kernel), folder_(folder), geometry_(geometry) {}

  // Throws Shortage.
  Image run(uint32_t guard_bytes, Compiler& compiler) && {
    Definitions definitions = define_names(program_, geometry_);
    const MemoryPlan memory(program_, kernel_, geometry_, definitions, guard_bytes);
    image_.mutable_tensors()->Add(memory.tensors().begin(), memory.tensors().end());
    image_.set_is_by_position(program_.chips() != 0);
    const Scope anywhere(geometry_, definitions);
    for (uint32_t position = 0; position < std::max(program_.chips(), 1U); ++position) {
      const Scope scope = image_.is_by_position() ? anywhere.on_chip(position) : anywhere;
      Image::Chip& chip = *image_.add_chips();
      memory.lay_out(scope, chip);
      for (int i = 0; i < program_.kernels_size(); ++i) {
        within("kernel " + in_quotes(name_of(program_.kernels(i))),
               [&] { add_kernel(i, scope, chip); });
      }
      require_free_processors(chip, geometry_);
    }
    compile(compiler);
    return std::move(image_);
  }

 private:
  // Until `compile`, a kernel's one binary is an index into `builds_`.
  void add_kernel(int index, const Scope& scope, Image::Chip& chip) {
    const schema::Kernel& kernel = program_.kernels(index);
    if (!kernel.only_if().empty() && scope.number(kernel.only_if(), INT64_MIN, INT64_MAX) == 0) {
      return;
    }
    const Cores cores = cores_of(kernel.core_ranges(), program_, scope);
    if (cores.empty()) return;
    if (!texts_.contains(index)) texts_[index] = read_source(kernel, program_, folder_);
    LoweredKernel lowered = lower_kernel(kernel, texts_[index], cores, chip, scope, geometry_);
    const auto [entry, is_new] = numbers_.try_emplace(std::move(lowered.sources), builds_.size());
    if (is_new) builds_.push_back(&entry->first);
    lowered.image.add_binaries(entry->second);
    *chip.add_kernels() = std::move(lowered.image);
  }

  // Compiles each kernel for its first processor. A compute kernel is compiled again for its other
  // two only if it mentions a macro that differs between them.
  void compile(Compiler& compiler) {
    std::vector<KernelSource> sources;
    sources.reserve(builds_.size());
    for (const auto* const build : builds_) sources.push_back(build->front());
    for (schema::Binary& binary : compiler.compile(sources)) {
      *image_.add_binaries() = std::move(binary);
    }

    sources.clear();
    std::vector<std::vector<uint32_t>> binaries;
    for (size_t i = 0; i < builds_.size(); ++i) {
      std::vector<uint32_t>& own = binaries.emplace_back(builds_[i]->size(), i);
      for (size_t j = 1; j < own.size() && image_.binaries(i).tells_processors_apart(); ++j) {
        own[j] = builds_.size() + sources.size();
        sources.push_back((*builds_[i])[j]);
      }
    }
    for (schema::Binary& binary : compiler.compile(sources)) {
      *image_.add_binaries() = std::move(binary);
    }
    for (Image::Chip& chip : *image_.mutable_chips()) {
      for (Image::Kernel& kernel : *chip.mutable_kernels()) {
        const std::vector<uint32_t>& own = binaries[kernel.binaries(0)];
        kernel.mutable_binaries()->Assign(own.begin(), own.end());
      }
    }
  }

  const schema::Program& program_;
  const KernelSpec& kernel_;
  const std::filesystem::path& folder_;
  const Geometry& geometry_;

  Image image_;
  std::map<int, KernelSource> texts_;  // by kernel
  std::map<std::vector<KernelSource>, uint32_t> numbers_;
  std::vector<const std::vector<KernelSource>*> builds_;
};

}  // namespace

Image lower(const schema::Program& program, const KernelSpec& kernel,
            const std::filesystem::path& folder, const Geometry& geometry, Compiler& compiler) {
  Image refusal;
  // The guards are given up if the program does not fit with them.
  for (const uint32_t guard_bytes : {kGuardBytes, 0U}) {
    try {
      return Lowering(program, kernel, folder, geometry).run(guard_bytes, compiler);
    } catch (const Shortage& shortage) {
      refusal.set_shortage(shortage.reason);
    }
  }
  return refusal;
}

}  // namespace drypod::tile
