#include "drypod/devices/tile/compiler/toolchain.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <boost/algorithm/string/replace.hpp>
#include <iomanip>
#include <set>
#include <sstream>

#include "drypod/core/base/error.h"
#include "drypod/core/base/files.h"
#include "drypod/core/base/text.h"
#include "drypod/core/cache/cache.h"
#include "drypod/devices/tile/compiler/headers.h"
#include "drypod/devices/tile/compiler/linking.h"
#include "drypod/devices/tile/compiler/places.h"

namespace drypod::tile {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kLargestFile = 1 << 28;
constexpr int kOldestClang = 14;
constexpr std::string_view kOwnLines = "<drypod>";

fs::path temporary_root() {
  std::error_code error;
  const fs::path root = fs::temp_directory_path(error);
  return error ? "/tmp" : root;
}

std::string line_marker(std::string_view file) {
  std::string escaped;
  for (const unsigned char letter : file) {
    const bool is_plain = letter >= ' ' && letter != '"' && letter != '\\';
    escaped += is_plain ? std::string(1, letter) : fmt::format("\\{:03o}", letter);
  }
  return fmt::format("\n#line 1 \"{}\"\n", escaped);
}

// Each name that stands between `before` and `after`.
std::set<std::string> names_between(std::string_view text, std::string_view before,
                                    std::string_view after) {
  std::set<std::string> names;
  for (size_t at = 0; (at = text.find(before, at)) != std::string_view::npos;) {
    at += before.size();
    const size_t end = text.find_first_of("'\n", at);
    if (end != std::string_view::npos && text.substr(end).starts_with(after)) {
      names.emplace(text.substr(at, end - at));
    }
  }
  return names;
}

}  // namespace

Toolchain::Toolchain() : tools_(kOldestClang), folder_(temporary_root()) {
  write_kernel_files(folder_.path());
  write_file(folder_.path() / "kernel.ld", linker_script());
}

std::vector<std::string> Toolchain::options() {
  return {"--target=riscv32-unknown-elf", "-march=rv32im", "-mabi=ilp32", "-mno-relax",
          "-std=gnu++20", "-O2", "-fno-exceptions", "-fno-rtti", "-fno-threadsafe-statics",
          "-fno-c++-static-destructors", "-fno-strict-aliasing", "-fno-math-errno", "-fwrapv",
          "-fno-delete-null-pointer-checks", "-fno-finite-loops", "-ffunction-sections",
          "-fdata-sections", "-nostdinc", "-D_GNU_SOURCE", "-ferror-limit=8", "-w",
          // GCC, which kernels are written for, lets these pass.
          "-Wno-c++11-narrowing", "-Wno-register", "-Wno-invalid-constexpr",
          "-Wno-missing-template-arg-list-after-template-kw",
          // Calls from different lines must stay apart, or findings could not name their lines.
          "-gline-tables-only", "-mllvm", "-enable-tail-merge=false", "-mllvm",
          "-simplifycfg-hoist-common=false", "-mllvm", "-simplifycfg-sink-common=false",
          "-fno-optimize-sibling-calls"};
}

Toolchain::Output Toolchain::build(const KernelSource& source) const {
  const TemporaryFolder job(folder_.path());
  Output built;
  ToolResult result{};
  for (const bool with_standard_headers : {false, true}) {
    built.needs_standard_headers = with_standard_headers;
    built.fingerprint = fingerprint(source, with_standard_headers);
    result = run_clang(source, with_standard_headers,
                       {"-Xclang", "-sys-header-deps", "-Xclang", "-header-include-file", "-Xclang",
                        job.path() / "headers", "-c", "-o", job.path() / "kernel.o"});
    if (result.succeeded) break;
  }
  if (!result.succeeded) refuse(source, "compile", result.output);
  result = run_tool({tools_.linker, "--threads=1", "--gc-sections", "-T",
                     folder_.path() / "kernel.ld", "kernel.o", "-o", "kernel.elf"},
                    "", job.path());
  if (!result.succeeded) refuse(source, "link", result.output);

  read_kernel(
      job.path() / "kernel.elf", tools_.symbolizer,
      [&](Stack stack) { return Place{users_frames(source, std::move(stack))}; }, built.binary);

  std::set<fs::path> files;
  std::istringstream lines(read_file(job.path() / "headers", kLargestFile));
  for (std::string line; std::getline(lines, line);) {
    std::string file;  // clang escapes its quotes and backslashes
    std::istringstream('"' + line + '"') >> std::quoted(file);
    if (is_users(file)) files.insert(source.folder / file);
    if (file.ends_with("/drypod/fabric.h")) built.binary.set_uses_fabric(true);
  }
  built.files = {files.begin(), files.end()};
  return built;
}

std::string Toolchain::fingerprint(const KernelSource& source, bool with_standard_headers) const {
  const auto [succeeded, text] = run_clang(source, with_standard_headers, {"-E"});
  const bool reads_files =
      text.find(".incbin") != std::string::npos || text.find(".include") != std::string::npos;
  if (!succeeded || reads_files) return "";
  // Our temporary folder differs in each run. The real working folder is in the debug information.
  std::error_code ignored;
  return digest_of(tools_.versions + fs::canonical(source.folder, ignored).string() +
                   boost::replace_all_copy(text, folder_.path().filename().string(), kOwnLines));
}

ToolResult Toolchain::run_clang(const KernelSource& source, bool with_standard_headers,
                                const std::vector<std::string>& action) const {
  std::vector<std::string> command = options();
  command.insert(command.begin(), tools_.clang);
  const auto search = [&](const char* option, const std::vector<std::string>& paths) {
    for (const std::string& path : paths) command.insert(command.end(), {option, path});
  };
  // The user's paths may hold TT-Metalium's own headers, which must hide neither ours nor C++'s.
  search("-iquote", {folder_.path() / "api", folder_.path()});
  search("-iquote", source.include_paths);
  search("-I", {folder_.path() / "api"});
  search("-isystem", tools_.system_includes);
  search("-idirafter", source.include_paths);
  for (const std::string& define : source.defines) command.push_back("-D" + define);
  command.insert(command.end(), action.begin(), action.end());
  command.insert(command.end(), {"-x", "c++", "-"});

  const std::string text = (with_standard_headers ? "#include \"drypod/standard.h\"\n" : "") +
                           line_marker(kOwnLines) + source.prelude + line_marker(source.name) +
                           source.text + "\n" + line_marker(kOwnLines) + source.epilogue;
  return run_tool(command, text, source.folder);
}

Stack Toolchain::users_frames(const KernelSource& source, Stack stack) const {
  std::erase_if(stack,
                [&](const Frame& frame) { return frame.line == 0 || !is_users(frame.file); });
  const std::string inline_name = source.folder / source.name;
  for (Frame& frame : stack) {
    frame.file =
        frame.file == inline_name ? source.name : fs::path(frame.file).lexically_normal().string();
  }
  return stack;
}

bool Toolchain::is_users(const std::string& file) const {
  const auto holds = [&](const std::string& folder) { return file.starts_with(folder + '/'); };
  return !file.ends_with(kOwnLines) && !holds(folder_.path()) &&
         std::ranges::none_of(tools_.system_includes, holds);
}

void Toolchain::refuse(const KernelSource& source, std::string_view verb,
                       std::string output) const {
  boost::replace_all(output, (folder_.path() / "api").string(), kOwnLines);
  std::set<std::string> names = names_between(output, "use of undeclared identifier '", "'");
  names.merge(names_between(output, "no member named '", "'"));
  names.merge(names_between(output, "undefined symbol: ", "\n"));
  std::string message = fmt::format("{} does not {}:\n{}", source.name, verb, trimmed(output));
  if (names.erase("kernel_main") > 0) message += "\nA kernel defines kernel_main, or MAIN.";
  if (!names.empty()) {
    message += fmt::format(
        "\nUnsupported: {}. Neither the kernel, its defines nor drypod's part of the TT-Metalium "
        "API provides it.",
        fmt::join(names, ", "));
  }
  for (const std::string& header : names_between(output, "error: '", "' file not found")) {
    message += fmt::format(
        "\nUnsupported: {}, if it is a header of the TT-Metalium API. If not, add its root to "
        "include_paths.",
        header);
  }
  throw InputError(message);
}

}  // namespace drypod::tile
