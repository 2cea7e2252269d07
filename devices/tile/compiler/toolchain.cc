#include "drypod/devices/tile/compiler/toolchain.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <set>
#include <sstream>

#include "drypod/core/base/error.h"
#include "drypod/core/base/files.h"
#include "drypod/core/base/text.h"
#include "drypod/core/findings/finding.h"
#include "drypod/devices/tile/api/drypod/abi.h"
#include "drypod/devices/tile/compiler/headers.h"
#include "drypod/devices/tile/compiler/linking.h"

namespace drypod::tile {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kLargestFile = 1 << 28;
constexpr std::string_view kOwnLines = "<drypod>";

fs::path temporary_root() {
  std::error_code error;
  const fs::path root = fs::temp_directory_path(error);
  return error ? "/tmp" : root;
}

// The host's C and C++ headers serve, since kernels use only their portable parts.
std::vector<std::string> find_system_includes(const fs::path& clang) {
  std::istringstream lines(run_tool({{clang, "-E", "-v", "-x", "c++", "-"}, "", "/"}).output);
  std::vector<std::string> folders;
  std::string line;
  while (std::getline(lines, line) && !line.starts_with("#include <...>")) continue;
  while (std::getline(lines, line) && line.starts_with(' ')) {
    folders.push_back(fs::weakly_canonical(trimmed(line)));
  }
  return folders;
}

std::string line_marker(std::string_view file) {
  std::string escaped;
  for (const unsigned char letter : file) {
    const bool is_plain = letter >= ' ' && letter != '"' && letter != '\\';
    escaped += is_plain ? std::string(1, letter) : fmt::format("\\{:03o}", letter);
  }
  return fmt::format("\n#line 1 \"{}\"\n", escaped);
}

// As clang lists a header: with a backslash before each quote and backslash.
std::string unescaped(std::string_view text) {
  std::string plain;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\\' && i + 1 < text.size()) ++i;
    plain += text[i];
  }
  return plain;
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

// "FILE:LINE:COLUMN", where columns count from 1.
Frame parse_place(std::string_view text) {
  const auto take_number = [&] {
    const size_t colon = std::min(text.rfind(':'), text.size());
    const auto number = parse_count(text.substr(std::min(colon + 1, text.size()))).value_or(0);
    text = text.substr(0, colon);
    return static_cast<int>(number);
  };
  const int column = std::max(take_number() - 1, 0);
  const int line = take_number();
  return {std::string(text), line, column};
}

}  // namespace

Toolchain::Toolchain()
    : clang_(find_tool("clang++")),
      linker_(find_tool("ld.lld")),
      symbolizer_(find_tool("llvm-symbolizer")),
      folder_(temporary_root()),
      system_includes_(find_system_includes(clang_)) {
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

Toolchain::Product Toolchain::build(const KernelSource& source) const {
  const TemporaryFolder job(folder_.path());
  compile(source, job.path());
  link(source, job.path());

  Product product;
  const std::string elf = read_file(job.path() / "kernel.elf", kLargestFile);
  product.binary.set_code(std::string(elf_section(elf, ".text")));
  product.binary.set_globals(std::string(elf_section(elf, ".globals")));
  find_places(source, job.path(), product.binary);

  std::set<fs::path> files;
  std::istringstream lines(read_file(job.path() / "headers", kLargestFile));
  for (std::string line; std::getline(lines, line);) {
    const std::string file = unescaped(line);
    if (is_users(file)) files.insert(source.folder / file);
    if (file.ends_with("/drypod/fabric.h")) product.binary.set_uses_fabric(true);
  }
  product.files = {files.begin(), files.end()};
  return product;
}

void Toolchain::compile(const KernelSource& source, const fs::path& job) const {
  std::vector<std::string> command = options();
  command.insert(command.begin(), clang_);
  const auto search = [&](const char* option, const std::vector<std::string>& paths) {
    for (const std::string& path : paths) command.insert(command.end(), {option, path});
  };
  // The user's paths may hold TT-Metalium's own headers, which must hide neither ours nor C++'s.
  search("-iquote", {folder_.path() / "api", folder_.path()});
  search("-iquote", source.include_paths);
  search("-I", {folder_.path() / "api"});
  search("-isystem", system_includes_);
  search("-idirafter", source.include_paths);
  for (const std::string& define : source.defines) command.push_back("-D" + define);
  command.insert(command.end(),
                 {"-Xclang", "-sys-header-deps", "-Xclang", "-header-include-file", "-Xclang",
                  job / "headers", "-c", "-o", job / "kernel.o", "-x", "c++", "-"});

  const std::string text = line_marker(kOwnLines) + source.prelude + line_marker(source.name) +
                           source.text + "\n" + line_marker(kOwnLines) + source.epilogue;
  if (run_tool({command, text, source.folder}).succeeded) return;
  const ToolResult result =
      run_tool({command, "#include \"drypod/standard.h\"\n" + text, source.folder});
  if (!result.succeeded) refuse(source, "compile", result.output);
}

void Toolchain::link(const KernelSource& source, const fs::path& job) const {
  const ToolResult result =
      run_tool({{linker_, "--threads=1", "--gc-sections", "-T", folder_.path() / "kernel.ld",
                 "kernel.o", "-o", "kernel.elf"},
                "",
                job});
  if (!result.succeeded) refuse(source, "link", result.output);
}

void Toolchain::find_places(const KernelSource& source, const fs::path& job,
                            proto::tile::Binary& binary) const {
  std::string addresses;
  for (size_t offset = 0; offset < binary.code().size(); offset += sizeof(uint32_t)) {
    addresses += fmt::format("{:#x}\n", abi::kCode + offset);
  }
  const ToolResult result =
      run_tool({{symbolizer_, "--obj=kernel.elf", "--functions=short"}, addresses, job});
  if (!result.succeeded) refuse(source, "show its lines", result.output);

  // Each address gets a function and a place for each frame, and then an empty line.
  const std::string inline_name = source.folder / source.name;
  std::map<Stack, uint32_t> numbers;
  Stack stack;
  std::istringstream lines(result.output);
  for (std::string function, place; std::getline(lines, function);) {
    if (!function.empty() && std::getline(lines, place)) {
      Frame frame = parse_place(place);
      if (frame.line == 0 || !is_users(frame.file)) continue;
      frame.function = function;
      frame.file = frame.file == inline_name ? source.name
                                             : fs::path(frame.file).lexically_normal().string();
      stack.push_back(std::move(frame));
      continue;
    }
    const auto [entry, is_new] = numbers.try_emplace(std::exchange(stack, {}), numbers.size());
    binary.add_place_of(entry->second);
    if (!is_new) continue;
    proto::tile::Binary::Place& added = *binary.add_places();
    for (const Frame& frame : entry->first) {
      proto::Frame& out = *added.add_frames();
      out.set_file(valid_utf8(frame.file));
      out.set_line(frame.line);
      out.set_column(frame.column);
      out.set_function(valid_utf8(frame.function));
    }
  }
}

bool Toolchain::is_users(const std::string& file) const {
  const auto holds = [&](const std::string& folder) { return file.starts_with(folder + '/'); };
  return !file.ends_with(kOwnLines) && !holds(folder_.path()) &&
         std::ranges::none_of(system_includes_, holds);
}

void Toolchain::refuse(const KernelSource& source, std::string_view verb,
                       std::string output) const {
  const std::string own = folder_.path() / "api";
  for (size_t at = 0; (at = output.find(own, at)) != std::string::npos;) {
    output.replace(at, own.size(), kOwnLines);
  }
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
