#include "drypod/devices/tile/compiler/compiler.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <exception>
#include <set>
#include <thread>

#include "drypod/core/base/error.h"
#include "drypod/core/base/files.h"
#include "drypod/core/base/log.h"
#include "drypod/devices/tile/compiler/headers.h"
#include "drypod/devices/tile/compiler/linking.h"

namespace drypod::tile {
namespace {

namespace fs = std::filesystem;
using proto::tile::Binary;
using proto::tile::CachedBinary;

constexpr int64_t kLargestFile = 1 << 28;
// Raise it when the same tools and source would give another entry, as after a change in Toolchain.
constexpr std::string_view kCacheFormat = "2";

void add_field(std::string& key, std::string_view field) {
  key += fmt::format("{}:{}", field.size(), field);
}

// Every macro that differs between the compute processors has one of these in its name.
bool tells_processors_apart(std::string_view text) {
  constexpr std::array<std::string_view, 4> kParts{"PACK", "MATH", "TRISC", "UCK_CHLKC"};
  return std::ranges::any_of(
      kParts, [&](std::string_view part) { return text.find(part) != std::string_view::npos; });
}

// Empty if there is no such file.
std::string digest_of_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored) ? digest_of(read_file(path, kLargestFile)) : "";
}

// Adds the first name in quotes or angle brackets after each "include" of a line. That covers
// #include, #include_next and __has_include.
void add_included_names(std::string_view text, std::set<fs::path>& names) {
  for (size_t at = 0; (at = text.find("include", at)) != std::string_view::npos; ++at) {
    const size_t open = text.find_first_of("\"<\n", at);
    if (open == std::string_view::npos || text[open] == '\n') continue;
    names.emplace(text.substr(open + 1, text.find_first_of("\">\n", open + 1) - open - 1));
  }
}

// The user's headers, and every path at which a new file could hide one or answer an include.
std::set<fs::path> include_candidates(const KernelSource& source,
                                      const std::vector<fs::path>& headers) {
  std::set<fs::path> folders{source.folder};
  std::set<fs::path> names;
  for (const std::string& path : source.include_paths) folders.insert(source.folder / path);
  add_included_names(source.text, names);
  for (const fs::path& header : headers) {
    add_included_names(read_file(header, kLargestFile), names);
    // A macro may have named it.
    for (const std::string& path : source.include_paths) {
      const fs::path name = header.lexically_relative(source.folder / path);
      if (!name.empty() && *name.begin() != "..") names.insert(name);
    }
    folders.insert(header.parent_path());
  }
  std::set<fs::path> paths(headers.begin(), headers.end());
  for (const fs::path& folder : folders) {
    for (const fs::path& name : names) paths.insert(folder / name);
  }
  return paths;
}

}  // namespace

Compiler::Compiler() : cache_(Cache::of_environment()), version_(kCacheFormat) {
  add_field(version_, linker_script());
  for (const KernelFile& file : kernel_files()) {
    add_field(version_, file.name);
    add_field(version_, file.text);
  }
  for (const std::string& option : Toolchain::options()) add_field(version_, option);
  version_ = digest_of(version_);
}

std::vector<Binary> Compiler::compile(std::span<const KernelSource> sources) {
  std::vector<Binary> binaries(sources.size());
  std::vector<std::exception_ptr> errors(sources.size());
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t i = next++; i < sources.size(); i = next++) {
      try {
        binaries[i] = compile_one(sources[i]);
      } catch (...) {
        errors[i] = std::current_exception();
        next = sources.size();
      }
    }
  };
  {
    std::vector<std::jthread> threads;
    const size_t count = std::min<size_t>(sources.size(), std::thread::hardware_concurrency());
    for (size_t i = 1; i < count; ++i) threads.emplace_back(work);
    work();
  }
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
  return binaries;
}

Binary Compiler::compile_one(const KernelSource& source) {
  const std::string key = key_of(source);
  std::optional<Binary> cached = find(key, source);
  log_debug("tile cache {} for {}: {}", cached ? "hit" : "miss", source.name,
            cache_.path_of(key).native());
  if (cached) return std::move(*cached);

  Toolchain::Output built = toolchain().build(source);
  bool differs = tells_processors_apart(source.text) ||
                 std::ranges::any_of(source.defines, tells_processors_apart);
  for (const fs::path& file : built.files)
    differs |= tells_processors_apart(read_file(file, kLargestFile));
  built.binary.set_tells_processors_apart(differs);
  if (!cache_.is_off() && !built.fingerprint.empty()) store(key, source, built);
  return std::move(built.binary);
}

std::string Compiler::key_of(const KernelSource& source) const {
  std::string key = version_;
  for (const std::string* field :
       {&source.name, &source.folder.native(), &source.prelude, &source.text, &source.epilogue}) {
    add_field(key, *field);
  }
  for (const std::string& define : source.defines) add_field(key, "-D" + define);
  for (const std::string& path : source.include_paths) add_field(key, "-I" + path);
  return digest_of(key);
}

std::optional<Binary> Compiler::find(const std::string& key, const KernelSource& source) {
  const std::optional<std::string> bytes = cache_.find(key);
  CachedBinary entry;
  if (!bytes || !entry.ParseFromString(*bytes)) return std::nullopt;
  try {
    for (const CachedBinary::File& file : entry.files()) {
      if (digest_of_file(file.path()) == file.digest()) continue;
      log_debug("{} has changed since {} was compiled", file.path(), source.name);
      return std::nullopt;
    }
  } catch (const InputError&) {
    return std::nullopt;
  }
  try {
    if (toolchain().fingerprint(source, entry.needs_standard_headers()) != entry.fingerprint())
      return std::nullopt;
  } catch (const InputError& error) {
    log_debug("only the files of {} were checked: {}", source.name, error.what());
  }
  return std::move(*entry.mutable_binary());
}

void Compiler::store(const std::string& key, const KernelSource& source,
                     const Toolchain::Output& built) const {
  CachedBinary entry;
  *entry.mutable_binary() = built.binary;
  entry.set_fingerprint(built.fingerprint);
  entry.set_needs_standard_headers(built.needs_standard_headers);
  try {
    for (const fs::path& path : include_candidates(source, built.files)) {
      CachedBinary::File& file = *entry.add_files();
      file.set_path(path.string());
      file.set_digest(digest_of_file(path));
    }
    cache_.store(key, entry.SerializeAsString());
  } catch (const InputError& error) {
    log_debug("{} is not cached: {}", source.name, error.what());
  }
}

const Toolchain& Compiler::toolchain() {
  const std::scoped_lock lock(mutex_);
  if (!toolchain_) toolchain_ = std::make_unique<Toolchain>();
  return *toolchain_;
}

}  // namespace drypod::tile
