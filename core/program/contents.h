#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "drypod/core/program/program.h"
#include "drypod/core/proto/program.pb.h"

// What is inside a program, for the few files that read or write it.
namespace drypod::program {

namespace schema = proto::program;

// For each field of the program, the line of each of its elements.
using Lines = std::map<std::string, std::vector<int>, std::less<>>;

struct Program::Contents {
  schema::Program message;  // without its blobs
  std::vector<Payload> blobs;
  std::filesystem::path file;  // empty if it was built in memory
  Lines lines;
  std::optional<std::string> text;  // of a .txtpb file that needed no upgrade

  std::filesystem::path folder() const { return file.parent_path() / message.folder(); }
  // Line 0 is for a format that has none.
  int line_of(std::string_view field, int index) const;
  Frame place(std::string_view field, int index) const {
    return {file.string(), line_of(field, index)};
  }
};

}  // namespace drypod::program
