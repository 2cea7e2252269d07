#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "drypod/core/findings/finding.h"
#include "drypod/core/tensor/tensor.h"

namespace drypod::program {

// A stream program, of the present version. Immutable, so thread-safe, and cheap to copy. Its
// contents are checked when it is planned. Its methods throw InputError.
class Program {
 public:
  struct Contents;
  struct Input {
    std::string name;
    TypePattern type;
    Frame place;
  };

  // Whether the name ends as a program's does: .txtpb, .json or .binpb.
  static bool is_program_file(const std::filesystem::path& path);
  // Upgrades an older version, and refuses a newer one. A .binpb file is mapped, so it must not be
  // overwritten in place while the program lives.
  static Program load(const std::filesystem::path& path);
  explicit Program(std::shared_ptr<const Contents> contents) : contents_(std::move(contents)) {}

  // Replaces the file atomically. Relative paths in the program still name the same files.
  void save(const std::filesystem::path& path) const;

  // Empty if it names none.
  const std::string& pod() const;
  Frame place_of_pod() const;
  // What its paths are relative to.
  std::filesystem::path folder() const;
  std::vector<Input> inputs() const;
  std::vector<std::string> outputs() const;
  int expectations() const;
  const Contents& contents() const { return *contents_; }

 private:
  std::shared_ptr<const Contents> contents_;
};

}  // namespace drypod::program
