#include <utility>

#include "drypod/core/base/error.h"
#include "drypod/core/findings/messages.h"
#include "drypod/core/proto/text.h"
#include "drypod/devices/tile/builtins/programs.h"
#include "drypod/devices/tile/factory.h"
#include "drypod/devices/tile/lowering/lower.h"
#include "drypod/devices/tile/machine/program.h"

namespace drypod::tile {
namespace {

KernelSpec with_image(KernelSpec kernel, const proto::tile::Program& program, const Image& image) {
  kernel.family = Family::kTile;
  kernel.has_communication = program.chips() > 1;
  for (const auto& binary : image.binaries()) kernel.has_communication |= binary.uses_fabric();
  kernel.module = image.SerializeAsString();
  return kernel;
}

class Target final : public devices::Target {
 public:
  explicit Target(const ChipSpec& chip) : geometry_(Geometry::of(chip)) {}

  bool holds(const ArraySpec& array) const override {
    return can_hold(array.layout, array.type) && array.layout != Layout::kPacked &&
           array.layout != Layout::kTiled8x128;
  }

  Layout resolve(Role role, const ArraySpec& array) const override {
    if (role == Role::kPlain || !can_hold(Layout::kTiled32x32, array.type))
      return Layout::kRowMajor;
    if (role != Role::kCompact) return Layout::kTiled32x32;
    return can_hold(Layout::kBlockFloat8, array.type) ? Layout::kBlockFloat8 : Layout::kRowMajor;
  }

  devices::Specialization specialize(KernelSpec kernel,
                                     const std::filesystem::path& folder) const override {
    proto::tile::Program program;
    if (!program.ParseFromString(kernel.module)) throw InputError("it is no tile program");
    if (program.has_launch()) {
      kernel.module = program.launch().image();
      kernel.has_communication = program.launch().has_communication();
      kernel.call_stack = stack_from_proto(program.launch().call_stack());
      return {std::move(kernel)};
    }
    Image image = lower(program, kernel, folder, geometry_, compiler_);
    std::vector<std::string> arguments;
    for (Image::Chip& chip : *image.mutable_chips()) {
      arguments.push_back(take_arguments(chip).SerializeAsString());
    }
    return {with_image(std::move(kernel), program, image), std::move(arguments)};
  }

  std::optional<KernelSpec> builtin(const devices::Builtin& builtin) const override {
    const std::optional<std::string> text = write_builtin(builtin, geometry_);
    if (!text) return std::nullopt;
    proto::tile::Program program;
    merge_text(*text, "a built-in program", program);
    KernelSpec kernel{.operands = builtin.operands, .results = builtin.results};
    if (builtin.op == devices::Builtin::Op::kPermute) kernel.aliases[2] = 0;
    return with_image(kernel, program, lower(program, kernel, "/", geometry_, compiler_));
  }

 private:
  Geometry geometry_;
  mutable Compiler compiler_;
};

}  // namespace

std::unique_ptr<devices::Target> make_target(const ChipSpec& chip) {
  return std::make_unique<Target>(chip);
}

}  // namespace drypod::tile
