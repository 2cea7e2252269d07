#include "drypod/devices/tile/compiler/stand_in.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "drypod/core/base/error.h"
#include "drypod/core/base/files.h"
#include "drypod/core/base/text.h"
#include "drypod/core/cache/cache.h"
#include "drypod/devices/tile/api/drypod/abi.h"
#include "drypod/devices/tile/compiler/headers.h"
#include "drypod/devices/tile/compiler/linking.h"
#include "drypod/devices/tile/compiler/places.h"
#include "drypod/devices/tile/compiler/stubs.h"
#include "drypod/devices/tile/compiler/toolchain.h"

namespace drypod::tile {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

constexpr int64_t kLargestFile = 1 << 28;
// TT-Metalium's headers have `#pragma GCC unroll 0`, which older ones refuse.
constexpr int kOldestClang = 19;
// Raise it when the same tools and headers would give another binary, as after a change here.
constexpr std::string_view kFolderFormat = "3";
// What the release's kernels were written for.
constexpr std::string_view kVersion = "riscv-tt-elf-g++ (tenstorrent/sfpi:7.89.0[1050]) 15.1.0\n";

// The file "tools" has a line for each of these, and then one for each of clang's options.
enum Tool { kLinker, kSymbolizer, kClang };

// TT-Metalium's start-up code copies and clears the globals between these, which the emulator has
// done.
std::string symbols() {
  return fmt::format(
      "__instrn_buffer = {}; \"__global_pointer$\" = 0; __ldm_bss_start = 0; __ldm_bss_end = 0;\n"
      "__ldm_data_start = 0; __ldm_data_end = 0; __kernel_data_lma = 0;\n",
      abi::kInstructionPort);
}

void save(const fs::path& path, std::string_view text) {
  std::error_code ignored;
  fs::create_directories(path.parent_path(), ignored);
  write_file(path, text);
}

void require(const ToolResult& result) {
  if (!result.succeeded) throw InputError(result.output);
}

// "llk_math_matmul", for the innermost frame in a file of the low-level library that is for one
// operation. One file has the inits of addition, subtraction and multiplication.
std::string operation_of(const Stack& stack) {
  const auto innermost = std::ranges::find_if(stack, [](const Frame& frame) {
    return frame.file.find("/llk_lib/llk_") != std::string::npos &&
           !frame.file.ends_with("_common.h");
  });
  if (innermost == stack.end()) return "";
  std::string name = fs::path(innermost->file).stem();
  for (const Frame& frame : stack) {
    constexpr std::string_view kKind = "EltwiseBinaryType)";
    const size_t at = frame.function.find(kKind);
    if (frame.file == innermost->file && at != std::string::npos) {
      return fmt::format("{} of kind {}", name, frame.function[at + kKind.size()]);
    }
  }
  return name;
}

// One call of the compiler, for one processor of one kernel.
class Build {
 public:
  Build(const fs::path& folder, const Words& arguments, fs::path source)
      : folder_(folder), source_(std::move(source)), job_(fs::current_path()) {
    const std::string lines = read_file(folder / "tools", kLargestFile);
    for (const std::string_view line : split(lines, '\n')) {
      tools_.emplace_back(line);
    }
    // The main file is in tt_metal/hw/firmware/src/tt-1xx.
    const fs::path metalium = fs::canonical(source_.parent_path() / "../../../..");
    package_ = metalium.parent_path().string() + '/';
    for (const char* part : {"hw", "tt-llk", "api", "hostdevcommon", "tools", "fabric/hw"}) {
      libraries_.push_back(metalium / part);
    }
    libraries_.push_back(fs::canonical(folder / "include"));
    for (size_t i = 0; i + 1 < tools_.size(); ++i) {
      if (tools_[i] == "-isystem") libraries_.emplace_back(tools_[i + 1]);
    }
    // Each line has the path of a header, a semicolon, and the path of the text to take for it.
    const std::string edits = read_file(
        (source_.parent_path() / "../../../../../edited-headers").lexically_normal(), kLargestFile);
    for (const std::string_view pair : split(edits, '\n')) {
      options_.insert(options_.end(), {"-Xclang", "-remap-file", "-Xclang", std::string(pair)});
    }
    for (size_t i = 0; i < arguments.size(); ++i) {
      const std::string& word = arguments[i];
      if (word.starts_with("-D") || word.starts_with("-I")) options_.push_back(word);
      if (word == "-include" && !arguments.at(i + 1).ends_with("/pch.h")) {
        options_.insert(options_.end(), {word, arguments[i + 1]});
      }
    }
  }

  // `target` and `dependencies` are as the compiler's options -o and -MF.
  proto::tile::Binary run(const std::string& target, const std::string& dependencies) {
    Words command(tools_.begin() + kClang, tools_.end());
    command.insert(command.end(), options_.begin(), options_.end());
    command.insert(command.end(),
                   {"-include-pch", folder_ / "standard.pch", "-MMD", "-MT", target, "-MF",
                    dependencies, "-c", "-o", job_.path() / "kernel.o", "-x", "c++", "-"});
    require(run_tool(command,
                     fmt::format("#include \"{0}/prelude.h\"\n#include \"{1}\"\n"
                                 "#include \"{0}/start.h\"\n",
                                 (folder_ / "include/firmware").string(), source_.string()),
                     "."));
    require(run_tool({tools_[kLinker], "--threads=1", "--gc-sections", "--entry=drypod_start", "-T",
                      folder_ / "kernel.ld", "kernel.o", "-o", "kernel.elf"},
                     "", job_.path()));

    proto::tile::Binary binary;
    read_kernel(
        job_.path() / "kernel.elf", tools_[kSymbolizer],
        [&](Stack stack) { return describe(std::move(stack)); }, binary);
    binary.set_is_shipped(std::ranges::any_of(kernel_files_, [&](const auto& entry) {
      return entry.second.starts_with(package_) && entry.second.ends_with(".cpp");
    }));
    return binary;
  }

 private:
  Place describe(Stack stack) {
    Place place{.operation = operation_of(stack)};
    for (Frame& frame : stack) {
      const auto [entry, is_new] = kernel_files_.try_emplace(frame.file);
      if (is_new) entry->second = as_kernel_file(frame.file);
      if (frame.line == 0 || entry->second.empty()) continue;
      frame.file = entry->second;
      frame.function.resize(std::min(frame.function.find('<', 1), frame.function.size()));
      place.stack.push_back(std::move(frame));
    }
    return place;
  }

  // Empty for a file of TT-Metalium's API, or of ours.
  std::string as_kernel_file(const std::string& file) const {
    std::error_code error;
    const std::string path = fs::canonical(file, error);
    const auto holds = [&](const fs::path& folder) {
      return path.starts_with(folder.string() + '/');
    };
    return std::ranges::any_of(libraries_, holds) ? "" : path;
  }

  const fs::path& folder_;
  fs::path source_;
  std::string package_;  // ttnn's folder
  TemporaryFolder job_;
  Words tools_;
  Words options_;
  std::vector<fs::path> libraries_;
  std::map<std::string, std::string> kernel_files_;
};

}  // namespace

fs::path prepare_stand_in() {
  const Tools tools(kOldestClang);
  std::string key =
      fmt::format("{}{}{}{}", kFolderFormat, tools.versions, linker_script(), symbols());
  for (const KernelFile& file : kernel_files()) key += fmt::format("{}:{}", file.name, file.text);
  const Cache cache = Cache::of_environment();
  if (cache.is_off()) throw InputError("ttnn's kernels need a cache: set DRYPOD_CACHE_DIR");
  const fs::path folder = cache.hold_folder(digest_of(key));

  if (std::error_code ignored; fs::exists(folder / "standard.pch", ignored)) return folder;
  for (const KernelFile& file : kernel_files()) save(folder / "include" / file.name, file.text);
  save(folder / "kernel.ld", linker_script() + symbols());
  Words command = Toolchain::options();
  command.insert(command.begin(), tools.clang);
  command.insert(command.end(), {"-march=rv32im_zicsr", "-Xclang", "-target-feature", "-Xclang",
                                 "+forced-atomics", "-Xclang", "-fno-pch-timestamp",
                                 "-fpch-instantiate-templates", "-I", folder / "include/firmware"});
  // clang 19 would put all small globals in one section, so the linker could not drop unused ones.
  command.emplace_back("-msmall-data-limit=0");
  for (const std::string& path : tools.system_includes)
    command.insert(command.end(), {"-isystem", path});
  save(folder / "tools", fmt::format("{}\n{}\n{}", tools.linker.string(), tools.symbolizer.string(),
                                     fmt::join(command, "\n")));
  command.insert(command.end(), {"-x", "c++-header", folder / "include/firmware/standard.h", "-o",
                                 folder / "standard.pch"});
  require(run_tool(command, "", folder));
  return folder;
}

std::string run_stand_in(const fs::path& folder, const Words& arguments) {
  const auto after = [&](std::string_view option) {
    const auto at = std::ranges::find(arguments, option);
    return at + 1 < arguments.end() ? at[1] : std::string();
  };
  const std::string target = after("-o");
  if (target.empty()) return std::string(kVersion);

  // To link is to pick our one object from among the objects that come with ttnn.
  for (const std::string& word : target.ends_with(".elf") ? arguments : Words()) {
    const std::string object = word.ends_with(".o") ? read_file(word, kLargestFile) : "";
    if (!holds_stub(object)) continue;
    write_file(target, object);
    return "";
  }
  const std::string dependencies = after("-MF");
  if (!dependencies.empty()) write_file(dependencies, target + ":\n");
  KernelStub stub;
  // A kernel's main file is like brisck.cc. The firmware, in brisc.cc, is not built at all.
  const auto main =
      std::ranges::find_if(arguments, [](auto& word) { return word.ends_with("sck.cc"); });
  const fs::path source = main != arguments.end() ? *main : "";
  if (source.filename().string().find("erisc") != std::string::npos) {
    stub.router = describe_router(arguments);
  } else if (!source.empty()) {
    proto::tile::Binary binary = Build(folder, arguments, source).run(target, dependencies);
    binary.set_name(digest_of(binary.SerializeAsString()).substr(0, stub.digest.size()));
    save(folder / "binaries" / binary.name(), binary.SerializeAsString());
    std::ranges::copy(binary.name(), stub.digest.begin());
  }
  write_file(target, executable_with(stub));
  return "";
}

proto::tile::Binary load_binary(const fs::path& folder, std::string_view name) {
  const fs::path path = folder / "binaries" / name;
  proto::tile::Binary binary;
  std::error_code ignored;
  if (fs::exists(path, ignored) && binary.ParseFromString(read_file(path, kLargestFile))) {
    binary.clear_name();
    const bool is_whole = digest_of(binary.SerializeAsString()).starts_with(name);
    binary.set_name(std::string(name));
    if (is_whole) return binary;
  }
  throw InputError(fmt::format("a kernel in the cache is damaged; remove {}", folder.string()));
}

}  // namespace drypod::tile
