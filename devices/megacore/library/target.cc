#include "drypod/devices/megacore/library/target.h"

#include <fmt/format.h>

#include <charconv>
#include <utility>

#include "drypod/core/base/error.h"
#include "drypod/devices/megacore/library/kernels.h"
#include "drypod/devices/megacore/library/writer.h"

namespace drypod::megacore {
namespace {

using devices::Builtin;
using Op = Builtin::Op;

// "2.1" is the size of dimension 1 of binding 2.
int64_t size_named(std::string_view name, const KernelSpec& kernel) {
  int binding = -1;
  int dim = -1;
  const char* const dot = std::from_chars(name.begin(), name.end(), binding).ptr;
  if (dot == name.end() || *dot != '.' ||
      std::from_chars(dot + 1, name.end(), dim).ptr != name.end() || binding < 0 ||
      binding >= kernel.bindings() || dim < 0 || dim >= kernel.array(binding).shape.size()) {
    throw InputError(
        fmt::format("the kernel's text has ${{{}}}, which is no ARRAY.DIMENSION", name));
  }
  return kernel.array(binding).shape[dim];
}

// Strings, such as file names, are left alone.
std::string fill_in_sizes(const KernelSpec& kernel) {
  const std::string_view text = kernel.module;
  std::string filled;
  bool is_quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const size_t end =
        !is_quoted && text.substr(i, 2) == "${" ? text.find('}', i) : std::string::npos;
    if (end != std::string::npos) {
      filled += fmt::to_string(size_named(text.substr(i + 2, end - i - 2), kernel));
      i = end;
      continue;
    }
    if (text[i] == '\\' && i + 1 < text.size()) {
      filled += text[i++];
    } else if (text[i] == '"' || text[i] == '\n') {
      is_quoted = !is_quoted && text[i] == '"';
    }
    filled += text[i];
  }
  return filled;
}

class Target final : public devices::Target {
 public:
  explicit Target(bool is_host) : is_host_(is_host) {}

  bool holds(const ArraySpec& array) const override {
    const Layout layout = array.layout;
    return can_hold(layout, array.type) &&
           (is_host_ || layout == Layout::kRowMajor || layout == Layout::kPacked ||
            layout == Layout::kTiled8x128);
  }

  Layout resolve(Role role, const ArraySpec& array) const override {
    if (is_host_ || role == Role::kPlain) return Layout::kRowMajor;
    if (bit_width(array.type) < 8) return Layout::kPacked;
    return role == Role::kCompact || array.shape.size() < 2 ? Layout::kRowMajor
                                                            : Layout::kTiled8x128;
  }

  devices::Specialization specialize(KernelSpec kernel,
                                     const std::filesystem::path& /*folder*/) const override {
    if (!kernel.module.starts_with("ML\xEFR")) kernel.module = fill_in_sizes(kernel);
    return {std::move(kernel)};
  }

  std::optional<KernelSpec> builtin(const Builtin& builtin) const override {
    const bool communicates = builtin.op == Op::kAllGather || builtin.op == Op::kAllToAll ||
                              builtin.op == Op::kBroadcast || builtin.op == Op::kPermute;
    std::optional<std::string> text;
    if (builtin.op == Op::kNothing) {
      text = MosaicWriter().finish();
    } else if (communicates || builtin.op == Op::kRelayout) {
      text = write_movement(builtin);
    } else {
      text = write_arithmetic(builtin);
    }
    if (!text) return std::nullopt;
    KernelSpec kernel{.module = std::move(*text),
                      .operands = builtin.operands,
                      .results = builtin.results,
                      .has_communication = communicates};
    if (builtin.op == Op::kPermute) kernel.aliases[2] = 0;
    return kernel;
  }

 private:
  bool is_host_;
};

}  // namespace

std::unique_ptr<devices::Target> make_target() { return std::make_unique<Target>(false); }

std::unique_ptr<devices::Target> make_host_target() { return std::make_unique<Target>(true); }

}  // namespace drypod::megacore
