#include "drypod/devices/tile/compiler/places.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <sstream>
#include <utility>

#include "drypod/core/base/error.h"
#include "drypod/core/base/files.h"
#include "drypod/core/base/text.h"
#include "drypod/core/findings/messages.h"
#include "drypod/devices/tile/api/drypod/abi.h"
#include "drypod/devices/tile/compiler/linking.h"
#include "drypod/devices/tile/compiler/tools.h"

namespace drypod::tile {
namespace {

constexpr int64_t kLargestFile = 1 << 28;

// "FILE:LINE:COLUMN", where columns count from 1.
Frame parse_frame(std::string function, std::string_view text) {
  const auto take_number = [&] {
    const size_t colon = std::min(text.rfind(':'), text.size());
    const auto number = parse_count(text.substr(std::min(colon + 1, text.size()))).value_or(0);
    text = text.substr(0, colon);
    return static_cast<int>(number);
  };
  const int column = std::max(take_number() - 1, 0);
  const int line = take_number();
  return {std::string(text), line, column, std::move(function)};
}

}  // namespace

void read_kernel(const std::filesystem::path& file, const std::filesystem::path& symbolizer,
                 const std::function<Place(Stack)>& describe, proto::tile::Binary& binary) {
  const std::string elf = read_file(file, kLargestFile);
  binary.set_code(elf_section(elf, ".text"));
  binary.set_globals(elf_section(elf, ".globals"));

  std::string addresses;
  for (size_t offset = 0; offset < binary.code().size(); offset += sizeof(uint32_t)) {
    addresses += fmt::format("{:#x}\n", abi::kCode + offset);
  }
  const ToolResult result =
      run_tool({symbolizer, "--obj=" + file.filename().string(), "--functions=short"}, addresses,
               file.parent_path());
  if (!result.succeeded) throw InputError("a kernel does not show its lines:\n" + result.output);

  // For each address, the symbolizer prints two lines a frame (function, then place), and then an
  // empty line.
  std::map<Place, uint32_t> numbers;
  Stack stack;
  std::istringstream lines(result.output);
  for (std::string function, text; std::getline(lines, function);) {
    if (!function.empty() && std::getline(lines, text)) {
      stack.push_back(parse_frame(std::move(function), text));
      continue;
    }
    const auto [entry, is_new] =
        numbers.try_emplace(describe(std::exchange(stack, {})), numbers.size());
    binary.add_place_of(entry->second);
    if (!is_new) continue;
    proto::tile::Binary::Place& place = *binary.add_places();
    stack_to_proto(entry->first.stack, *place.mutable_frames());
    place.set_operation(entry->first.operation);
  }
}

}  // namespace drypod::tile
