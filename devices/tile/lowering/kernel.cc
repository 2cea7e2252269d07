#include "drypod/devices/tile/lowering/kernel.h"

#include <algorithm>

#include "drypod/core/base/files.h"
#include "drypod/core/base/text.h"
#include "drypod/core/findings/sources.h"
#include "drypod/devices/tile/lowering/prelude.h"

namespace drypod::tile {
namespace {

namespace fs = std::filesystem;
namespace schema = proto::tile;
using schema::Image;

constexpr int64_t kLargestSource = 1 << 24;

fs::path find_source(const std::string& path, const fs::path& folder,
                     const std::vector<std::string>& include_paths) {
  std::error_code error;
  for (size_t i = 0; i < include_paths.size() && !fs::exists(folder / path, error); ++i) {
    const fs::path candidate = fs::path(include_paths[i]) / path;
    if (fs::exists(candidate, error)) return candidate;
  }
  return folder / path;
}

// Kernels in TT-Metalium's tree include its files by paths from several of its levels.
void add_upstream_roots(const fs::path& file, std::vector<std::string>& include_paths) {
  fs::path level;
  bool is_inside = false;
  for (const fs::path& part : file.parent_path()) {
    is_inside |= part == "ttnn" || part == "tt_metal";
    if (is_inside) include_paths.push_back(level);
    level /= part;
    if (part == "ttnn") include_paths.push_back(level / "api");
  }
}

std::string read_define(const std::string& given, const Scope& scope) {
  std::string define = scope.interpolate(given);
  require_identifier(define.substr(0, define.find_first_of("=(")));
  if (define.find('\0') != std::string::npos) throw InputError("a define holds a zero byte");
  std::ranges::replace_if(define, [](char c) { return c == '\n' || c == '\r'; }, ' ');
  return define;
}

void configure(const schema::Kernel& kernel, CompileTimeInfo& info, Image::Kernel& image) {
  if (kernel.has_reader()) {
    image.set_first_processor(abi::kNcrisc);
  } else if (kernel.has_writer()) {
    info.noc = 1;
  } else if (kernel.has_data_movement()) {
    info.noc = kernel.data_movement().noc();
    image.set_first_processor(kernel.data_movement().processor());
    if (info.noc > 1 || image.first_processor() > 1) {
      throw InputError("its processor and its noc must be 0 or 1");
    }
  } else if (kernel.has_compute()) {
    const schema::Kernel::Compute& compute = info.compute = kernel.compute();
    image.set_first_processor(abi::kUnpack);
    image.set_fidelity_phases(phases_of(compute));
    image.set_wide_dst(compute.fp32_dest_acc_en());
    image.set_full_sync(compute.dst_full_sync_en());
    image.set_precise_block_floats(compute.bfp8_pack_precise());
    for (const uint32_t index : compute.unpack_to_dest_fp32()) {
      if (index >= abi::kMostCircularBuffers) {
        throw InputError(fmt::format("there is no circular buffer {}", index));
      }
      image.set_lossless_buffers(image.lossless_buffers() | uint64_t{1} << index);
    }
  } else {
    throw InputError("it needs one of reader {}, writer {}, data_movement {} and compute {}");
  }
}

uint32_t one_word(std::string_view text, const Scope& scope) {
  return scope.number(text, INT32_MIN, UINT32_MAX);
}

void declare(CompileTimeInfo& info, std::string_view space, const std::string& name,
             const std::string& type, const std::string& value) {
  require_identifier(name);
  info.declarations +=
      fmt::format("namespace {} {{ constexpr {} {}{{{}}}; }}\n", space, type, name, value);
}

void add_binding(std::string_view binding, const Scope& scope, CompileTimeInfo& info,
                 Image::Kernel& image) {
  const auto [left, right] = parse_assignment(binding);
  const std::string space = left.substr(0, left.find("::"));
  const std::string name = left.substr(std::min(space.size() + 2, left.size()));
  if (space == "dfb" || space == "sem") {
    const bool is_buffer = space == "dfb";
    const uint32_t count = is_buffer ? abi::kMostCircularBuffers : abi::kSemaphoreCount;
    declare(info, space, name, is_buffer ? "DFBBindingToken<>" : "uint32_t",
            fmt::to_string(scope.number(right, 0, count - 1)));
  } else if (space == "tensor") {
    require_identifier(right);
    declare(info, space, name,
            fmt::format("TensorBindingToken<{}, {}>", info.arguments.size(),
                        image.common_arguments_size()),
            "");
    std::ranges::copy(scope.words(right + ".accessor"), std::back_inserter(info.arguments));
    image.add_common_arguments(one_word(right + ".address", scope));
  } else if (space == "scratch") {
    require_identifier(right);
    declare(info, space, name, "ScratchpadBindingToken",
            scope.interpolate(fmt::format("${{{0}.address, {0}.bytes}}", right)));
  } else {
    throw InputError(in_quotes(left) + " is not in dfb::, sem::, tensor:: or scratch::");
  }
}

// Evaluates each core's runtime arguments. Named ones come after the longest list of unnamed ones,
// so that they have the same offset on every core.
void give_runtime_arguments(const schema::Kernel& kernel, const Cores& cores, const Scope& scope,
                            const Geometry& geometry, CompileTimeInfo& info, Image::Kernel& image) {
  std::vector<const Texts*> lists(geometry.cores(), &kernel.runtime_args());
  for (const schema::Kernel::CoreArgs& own : kernel.core_args()) {
    for (const uint32_t core : scope.cores(own.core_ranges())) {
      if (std::ranges::count(cores, core) == 0) {
        throw InputError(fmt::format("it has core_args for core {}, where it does not run",
                                     geometry.core_name(core)));
      }
      lists[core] = &own.runtime_args();
    }
  }
  int longest = 0;
  for (size_t i = 0; i < cores.size(); ++i) {
    Image::Kernel::Instance& instance = *image.add_instances();
    instance.set_core(cores[i]);
    for (const uint32_t word : scope.on_core(i).words(*lists[cores[i]]))
      instance.add_arguments(word);
    longest = std::max(longest, instance.arguments_size());
  }
  for (const std::string& argument : kernel.named_runtime_args()) {
    const auto [name, formula] = parse_assignment(argument);
    declare(info, "args", name, "experimental::RtaArg<uint32_t>", fmt::to_string(4 * longest));
    for (int i = 0; i < image.instances_size(); ++i) {
      Image::Kernel::Instance& instance = *image.mutable_instances(i);
      instance.mutable_arguments()->Resize(longest, 0);
      instance.add_arguments(one_word(formula, scope.on_core(i)));
    }
    ++longest;
  }
  if (longest + image.common_arguments_size() > int{abi::kArgumentWords}) {
    throw InputError(fmt::format("it has over {} runtime arguments", abi::kArgumentWords));
  }
}

}  // namespace

std::string name_of(const schema::Kernel& kernel) {
  if (!kernel.name().empty()) return kernel.name();
  if (kernel.has_path()) return fs::path(kernel.path()).filename();
  if (kernel.has_compute()) return "compute";
  return kernel.has_reader() ? "reader" : (kernel.has_writer() ? "writer" : "data_movement");
}

KernelSource read_source(const schema::Kernel& kernel, const schema::Program& program,
                         const fs::path& folder) {
  KernelSource source{.folder = fs::absolute(folder / ".").lexically_normal().parent_path()};
  for (const Texts* paths : {&kernel.include_paths(), &program.include_paths()}) {
    for (const std::string& path : *paths) source.include_paths.push_back(source.folder / path);
  }
  if (kernel.has_path()) {
    const fs::path file = find_source(kernel.path(), source.folder, source.include_paths);
    source.text = without_byte_order_mark(read_file(file, kLargestSource));
    source.folder = fs::canonical(file.parent_path());
    source.name = source.folder / file.filename();
    add_upstream_roots(source.name, source.include_paths);
  } else if (kernel.has_source()) {
    source.name = fmt::format("<{}>", name_of(kernel));
    source.text = kernel.source();
    // After such a directive, a frame's line is not that of the text.
    const bool is_renumbered = source.text.find("#line") != std::string::npos;
    add_source_if_unique(source.name, is_renumbered ? "" : source.text);
  } else {
    throw InputError("it needs a path or a source");
  }
  source.epilogue = write_epilogue(source.text);
  return source;
}

LoweredKernel lower_kernel(const schema::Kernel& kernel, const KernelSource& source,
                           const Cores& cores, const Image::Chip& chip, const Scope& chip_scope,
                           const Geometry& geometry) {
  const Scope scope = chip_scope.among(cores);
  LoweredKernel lowered;
  Image::Kernel& image = lowered.image;
  image.set_name(valid_utf8(name_of(kernel)));
  CompileTimeInfo info{.arguments = scope.words(kernel.compile_time_args())};
  configure(kernel, info, image);
  for (const Image::CircularBuffer& buffer : chip.circular_buffers()) {
    if (std::ranges::find_first_of(cores, buffer.cores()) != cores.end()) {
      info.buffers.push_back(&buffer);
    }
  }
  for (const std::string& argument : kernel.named_compile_time_args()) {
    const auto [name, formula] = parse_assignment(argument);
    const uint32_t value = one_word(formula, scope);
    declare(info, "args", name, "experimental::CtaVal<uint32_t>", fmt::format("{}u", value));
    info.named_arguments.emplace_back(name, value);
  }
  for (const uint32_t word : scope.words(kernel.common_runtime_args())) {
    image.add_common_arguments(word);
  }
  for (const std::string& binding : kernel.bindings()) add_binding(binding, scope, info, image);
  give_runtime_arguments(kernel, cores, scope, geometry, info, image);

  const uint32_t last = kernel.has_compute() ? abi::kPack : image.first_processor();
  for (uint32_t processor = image.first_processor(); processor <= last; ++processor) {
    KernelSource& own = lowered.sources.emplace_back(source);
    own.prelude = write_prelude(info, static_cast<abi::Processor>(processor), geometry);
    for (const std::string& define : kernel.defines()) {
      own.defines.push_back(read_define(define, scope));
    }
  }
  return lowered;
}

}  // namespace drypod::tile
