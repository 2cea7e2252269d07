#include "drypod/devices/tile/compiler/linking.h"

#include <elf.h>
#include <fmt/format.h>

#include "drypod/core/base/error.h"
#include "drypod/devices/tile/api/drypod/abi.h"
#include "drypod/devices/tile/hardware/c_library.h"

namespace drypod::tile {
namespace {

constexpr uint32_t kLoadCallNumber = 17 << 7 | 0x13;  // addi a7, zero, ...
constexpr uint32_t kEcall = 0x73;
constexpr uint32_t kReturn = 0x8067;

// What the C and C++ libraries call when a check of theirs fails.
constexpr std::string_view kAborts[] = {
    "__assert_fail",
    "__cxa_pure_virtual",
    "_ZSt24__throw_out_of_range_fmtPKcz",
    "_ZSt20__throw_length_errorPKc",
    "_ZSt25__throw_bad_function_callv",
};

std::string_view part_of(std::string_view file, size_t offset, size_t bytes) {
  if (offset + bytes > file.size()) throw InputError("the linker's output is damaged");
  return file.substr(offset, bytes);
}

template <typename T>
T record_at(std::string_view file, size_t offset) {
  T value;
  part_of(file, offset, sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

}  // namespace

std::string linker_script() {
  std::string functions;
  auto number = static_cast<uint32_t>(abi::Call::kLibrary);
  for (const LibraryFunction& function : library()) {
    functions += fmt::format("PROVIDE({} = .); LONG({}) LONG({}) LONG({})\n", function.name,
                             number++ << 20 | kLoadCallNumber, kEcall, kReturn);
  }
  for (const std::string_view name : kAborts) {
    functions += fmt::format("PROVIDE({} = .);\n", name);
  }
  const uint32_t abort =
      static_cast<uint32_t>(abi::Call::kLibrary) + static_cast<uint32_t>(MemoryFunction::kAbort);
  functions += fmt::format("LONG({}) LONG({})\n", abort << 20 | kLoadCallNumber, kEcall);

  return fmt::format(R"(ENTRY(_start)
SECTIONS {{
  .globals {globals} : {{
    drypod_constructors_begin = .;
    KEEP(*(SORT_BY_INIT_PRIORITY(.init_array.*) .init_array))
    drypod_constructors_end = .;
    LONG(0)
    *(.rodata* .srodata* .data* .sdata* .bss* .sbss* COMMON)
  }}
  .text {code} : {{ KEEP(*(.text.start)) *(.text* .start) {functions} }}
  /DISCARD/ : {{ *(.eh_frame*) }}
}}
ASSERT(SIZEOF(.globals) <= {room}, "the kernel's globals and constants exceed {room} bytes")
)",
                     fmt::arg("globals", abi::kGlobals), fmt::arg("code", abi::kCode),
                     fmt::arg("functions", functions),
                     fmt::arg("room", abi::kLocalMemory + abi::kLocalBytes - abi::kGlobals));
}

std::string elf_section(std::string_view file, std::string_view name) {
  const auto header = record_at<Elf32_Ehdr>(file, 0);
  const auto section = [&](size_t i) {
    return record_at<Elf32_Shdr>(file, header.e_shoff + i * sizeof(Elf32_Shdr));
  };
  const Elf32_Shdr table = section(header.e_shstrndx);
  const std::string_view names = part_of(file, table.sh_offset, table.sh_size);
  for (size_t i = 0; i < header.e_shnum; ++i) {
    const Elf32_Shdr each = section(i);
    if (each.sh_name >= names.size() ||
        names.substr(each.sh_name, names.find('\0', each.sh_name) - each.sh_name) != name) {
      continue;
    }
    if (each.sh_type != SHT_NOBITS) return std::string(part_of(file, each.sh_offset, each.sh_size));
    std::string zeros(std::min(each.sh_size, abi::kLocalBytes), '\0');
    return zeros;
  }
  return {};
}

}  // namespace drypod::tile
