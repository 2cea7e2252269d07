#include "drypod/scheduler/plan/scope.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "drypod/core/base/files.h"
#include "drypod/core/base/text.h"
#include "drypod/core/kernel/messages.h"
#include "drypod/core/pod/chip_list.h"

namespace drypod::scheduler::plan {
namespace {

namespace schema = program::schema;
using BuiltinOp = devices::Builtin::Op;

constexpr size_t kLongestName = 1024;
constexpr int64_t kMostChipsInMeshes = 2'000'000;
constexpr int64_t kLargestModule = int64_t{256} << 20;

constexpr auto kBuiltins = std::to_array<std::pair<const char*, BuiltinOp>>({
    {"matmul", BuiltinOp::kMatmul},
    {"add", BuiltinOp::kAdd},
    {"subtract", BuiltinOp::kSubtract},
    {"multiply", BuiltinOp::kMultiply},
    {"maximum", BuiltinOp::kMaximum},
    {"minimum", BuiltinOp::kMinimum},
    {"relu", BuiltinOp::kRelu},
    {"gelu", BuiltinOp::kGelu},
    {"exp", BuiltinOp::kExp},
    {"tanh", BuiltinOp::kTanh},
    {"convert", BuiltinOp::kConvert},
    {"expect_equal", BuiltinOp::kExpectEqual},
    {"nothing", BuiltinOp::kNothing},
});

template <typename Map>
std::vector<std::string_view> keys_of(const Map& map) {
  std::vector<std::string_view> keys;
  keys.reserve(map.size());
  for (const auto& [key, value] : map) keys.emplace_back(key);
  std::ranges::sort(keys);
  return keys;
}

std::optional<Encoding> parse_encoding(const std::string& text) {
  const std::string name = lower_case(trimmed(text));
  if (name.empty()) return std::nullopt;
  if (const std::optional<Role> role = role_named(name)) return *role;
  if (const std::optional<Layout> layout = layout_named(name)) return *layout;
  std::vector<std::string_view> names;
  names.reserve(kRoles + kLayouts);
  for (int i = 0; i < kRoles + kLayouts; ++i) {
    names.push_back(i < kRoles ? name_of(Encoding(static_cast<Role>(i)))
                               : name_of(Encoding(static_cast<Layout>(i - kRoles))));
  }
  throw InputError(
      fmt::format("{} is no encoding; there are {}", in_quotes(text), fmt::join(names, ", ")));
}

void read_mosaic(const schema::Mosaic& mosaic, const std::filesystem::path& folder,
                 Kernel& kernel) {
  KernelSpec& spec = kernel.source;
  spec.module =
      mosaic.has_file() ? read_file(folder / mosaic.file(), kLargestModule) : mosaic.text();
  spec.module = without_byte_order_mark(spec.module);
  spec.has_communication = mosaic.has_communication();
  if (mosaic.has_collective_id()) spec.collective_id = mosaic.collective_id();
  spec.skip_device_barrier = mosaic.skip_device_barrier();
  if (mosaic.has_vmem_limit_bytes()) spec.vmem_limit_bytes = mosaic.vmem_limit_bytes();
  spec.argument_names.assign(mosaic.argument_names().begin(), mosaic.argument_names().end());
  spec.call_stack = stack_from_proto(mosaic.call_stack());
  kernel.on_core.assign(mosaic.on_core().begin(), mosaic.on_core().end());
  kernel.unused.assign(mosaic.unused().begin(), mosaic.unused().end());
  kernel.copied.assign(mosaic.copied().begin(), mosaic.copied().end());
}

}  // namespace

void require_name(std::string_view name) {
  if (name.empty()) throw InputError("a name is missing");
  if (name.size() > kLongestName || name.find('=') != std::string_view::npos ||
      printable(name, "") != name) {
    throw InputError(in_quotes(name) + " is too long for a name, or has a control character or =");
  }
}

Scope::Scope(const program::Program& program, const PlanOptions& options, Graph& graph)
    : contents_(program.contents()), graph_(graph) {
  const auto each = [&](std::string_view field, std::string_view noun, const auto& items,
                        const auto& add) {
    for (int i = 0; i < items.size(); ++i) {
      try {
        require_name(items[i].name());
        add(i);
      } catch (const InputError& error) {
        throw InputError(fmt::format("{}{} {}: {}", prefix_for(contents_.place(field, i)), noun,
                                     in_quotes(items[i].name()), error.what()));
      }
    }
  };
  const schema::Program& message = contents_.message;
  int64_t chips = 0;
  each("meshes", "mesh", message.meshes(), [&](int i) {
    add_mesh(message.meshes(i));
    chips += graph.meshes.back().size();
    if (chips > kMostChipsInMeshes) {
      throw InputError(fmt::format("the meshes have over {} chips together", kMostChipsInMeshes));
    }
  });
  each("kernels", "kernel", message.kernels(), [&](int i) { add_kernel(message.kernels(i)); });
  for (const auto& [name, op] : kBuiltins) {
    if (!kernels_.try_emplace(name, graph.kernels.size()).second) continue;
    Kernel& kernel = graph.kernels.emplace_back(name, op);
    kernel.operand_encodings.assign(2, Role::kElementwise);
    if (op == BuiltinOp::kMatmul) kernel.operand_encodings = {Role::kMatmulLhs, Role::kMatmulRhs};
  }

  const std::vector<program::Program::Input> inputs = program.inputs();
  each("inputs", "input", message.inputs(), [&](int i) {
    const auto given = options.inputs.find(inputs[i].name);
    if (given != options.inputs.end()) bind_dims(inputs[i], given->second);
  });
  for (const auto& [name, size] : message.dims()) dims_.try_emplace(name, size, "");
}

MeshId Scope::mesh(const std::string& on) {
  if (on.empty()) return kUnplaced;
  if (const auto known = meshes_.find(on); known != meshes_.end()) return known->second;
  const std::string word = lower_case(trimmed(on));
  if (word.find_first_of("0123456789") != 0 && word != "all" && word != "host") {
    throw InputError(fmt::format("{} is neither a mesh nor a list of chips{}", in_quotes(on),
                                 suggestion(on, keys_of(meshes_))));
  }
  const MeshId mesh = graph_.mesh_of(parse_chip_list(on, graph_.pod));
  return meshes_[on] = mesh;
}

int Scope::kernel(const std::string& name) const {
  if (const auto known = kernels_.find(name); known != kernels_.end()) return known->second;
  throw InputError(
      fmt::format("there is no kernel {}{}", in_quotes(name), suggestion(name, keys_of(kernels_))));
}

Declaration Scope::declaration(const schema::Tensor& tensor) const {
  Declaration declaration{.split = {tensor.split().begin(), tensor.split().end()},
                          .encoding = parse_encoding(tensor.encoding())};
  if (tensor.type().empty()) return declaration;
  TypePattern pattern = TypePattern::parse(tensor.type());
  for (int d = 0; d < pattern.type.shape.size(); ++d) {
    if (pattern.names[d].empty()) continue;
    const auto bound = dims_.find(pattern.names[d]);
    if (bound == dims_.end() || bound->second.first < 0) {
      throw InputError(fmt::format("neither an input nor the program's dims give a size for {}",
                                   in_quotes(pattern.names[d])));
    }
    pattern.type.shape[d] = bound->second.first;
  }
  require_sane(pattern.type.shape);
  declaration.type = pattern.type;
  return declaration;
}

void Scope::add_mesh(const schema::Mesh& mesh) {
  std::vector<ChipId> chips = parse_chip_list(mesh.chips(), graph_.pod);
  std::vector<Mesh::Axis> axes;
  std::set<std::string> names;
  double product = 1;
  for (const schema::Mesh::Axis& axis : mesh.axes()) {
    require_name(axis.name());
    if (axis.size() < 1 || !names.insert(axis.name()).second) {
      throw InputError(
          fmt::format("its axis {} has no size, or comes twice", in_quotes(axis.name())));
    }
    product *= axis.size();
    axes.push_back({axis.name(), axis.size()});
  }
  if (axes.empty()) {
    axes.push_back({"chips", static_cast<int>(chips.size())});
  } else if (product != static_cast<double>(chips.size())) {
    throw InputError(fmt::format("its axes need {} chips, and it has {}", product, chips.size()));
  }
  const MeshId id = graph_.add_mesh(mesh.name(), std::move(chips), std::move(axes));
  if (!meshes_.try_emplace(mesh.name(), id).second) throw InputError("it is defined twice");
}

void Scope::add_kernel(const schema::Kernel& kernel) {
  if (!kernels_.try_emplace(kernel.name(), graph_.kernels.size()).second)
    throw InputError("it is defined twice");
  Kernel& added = graph_.kernels.emplace_back(kernel.name());
  added.source.name = kernel.name();
  added.source.aliases = {kernel.aliases().begin(), kernel.aliases().end()};
  for (const std::string& encoding : kernel.operand_encodings()) {
    added.operand_encodings.push_back(parse_encoding(encoding));
  }
  if (kernel.has_mosaic()) return read_mosaic(kernel.mosaic(), contents_.folder(), added);
  if (!kernel.has_tile()) throw InputError("it has neither a mosaic nor a tile section");
  added.source.family = Family::kTile;
  added.source.module = kernel.tile().SerializeAsString();
}

void Scope::bind_dims(const program::Program::Input& input, const TensorType& given) {
  const TypePattern& pattern = input.type;
  std::string reason;
  bool fits = given.data == pattern.type.data && given.shape.size() == pattern.type.shape.size();
  for (int d = 0; fits && d < given.shape.size(); ++d) {
    const std::string& name = pattern.names[d];
    if (name.empty()) {
      fits = given.shape[d] == pattern.type.shape[d];
      continue;
    }
    const auto& [size, source] = dims_.try_emplace(name, given.shape[d], input.name).first->second;
    fits = given.shape[d] == size;
    if (!fits) reason = fmt::format(", and {} is {} in {}", name, size, in_quotes(source));
  }
  if (!fits)
    throw InputError(
        fmt::format("expected {}, but found {}{}", pattern.name(), given.name(), reason));
}

}  // namespace drypod::scheduler::plan
