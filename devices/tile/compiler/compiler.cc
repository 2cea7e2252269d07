#include "drypod/devices/tile/compiler/compiler.h"

#include <fmt/format.h>
#include <openssl/sha.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <exception>
#include <thread>

#include "drypod/core/base/error.h"
#include "drypod/core/base/files.h"
#include "drypod/devices/tile/compiler/headers.h"
#include "drypod/devices/tile/compiler/linking.h"

namespace drypod::tile {
namespace {

namespace fs = std::filesystem;
using proto::tile::Binary;
using proto::tile::CachedBinary;

constexpr int64_t kLargestFile = 1 << 28;
constexpr size_t kDigestLetters = 2 * SHA256_DIGEST_LENGTH;

std::string digest_of(std::string_view bytes) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), digest.data());
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

void add_field(std::string& key, std::string_view field) {
  key += fmt::format("{}:{}", field.size(), field);
}

fs::path find_cache() {
  if (const char* own = std::getenv("DRYPOD_CACHE_DIR")) return own;
  const char* const shared = std::getenv("XDG_CACHE_HOME");
  if (shared != nullptr && *shared == '/') return fs::path(shared) / "drypod";
  const char* const home = std::getenv("HOME");
  return home != nullptr && *home == '/' ? fs::path(home) / ".cache/drypod" : fs::path();
}

// Every macro that differs between the compute processors has one of these in its name.
bool tells_processors_apart(std::string_view text) {
  constexpr std::array<std::string_view, 4> kParts{"PACK", "MATH", "TRISC", "UCK_CHLKC"};
  return std::ranges::any_of(
      kParts, [&](std::string_view part) { return text.find(part) != std::string_view::npos; });
}

}  // namespace

Compiler::Compiler() : cache_(find_cache()), version_(linker_script()) {
  for (const KernelFile& file : kernel_files()) add_field(version_, file.text);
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
  if (std::optional<Binary> known = find(key)) return std::move(*known);

  Toolchain::Product product = toolchain().build(source);
  CachedBinary entry;
  bool differs = tells_processors_apart(source.text) ||
                 std::ranges::any_of(source.defines, tells_processors_apart);
  for (const fs::path& file : product.files) {
    const std::string text = read_file(file, kLargestFile);
    CachedBinary::File& included = *entry.add_files();
    included.set_path(file.string());
    included.set_digest(digest_of(text));
    differs |= tells_processors_apart(text);
  }
  product.binary.set_tells_processors_apart(differs);
  *entry.mutable_binary() = product.binary;
  keep(key, entry);
  return std::move(product.binary);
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

// An entry's file starts with the digest of the rest.
std::optional<Binary> Compiler::find(const std::string& key) const {
  if (cache_.empty()) return std::nullopt;
  try {
    const std::string bytes = read_file(cache_ / key, kLargestFile);
    const std::string body = bytes.substr(std::min(kDigestLetters, bytes.size()));
    CachedBinary entry;
    if (!bytes.starts_with(digest_of(body)) || !entry.ParseFromString(body)) return std::nullopt;
    for (const CachedBinary::File& file : entry.files()) {
      if (digest_of(read_file(file.path(), kLargestFile)) != file.digest()) return std::nullopt;
    }
    return std::move(*entry.mutable_binary());
  } catch (const InputError&) {
    return std::nullopt;
  }
}

void Compiler::keep(const std::string& key, const CachedBinary& entry) const {
  if (cache_.empty()) return;
  std::error_code ignored;
  fs::create_directories(cache_, ignored);
  const std::string body = entry.SerializeAsString();
  try {
    write_file(cache_ / key, digest_of(body) + body);
  } catch (const InputError&) {
    return;  // it will be compiled again
  }
}

const Toolchain& Compiler::toolchain() {
  const std::scoped_lock lock(mutex_);
  if (!toolchain_) toolchain_ = std::make_unique<Toolchain>();
  return *toolchain_;
}

}  // namespace drypod::tile
