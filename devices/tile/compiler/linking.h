#pragma once

#include <string>
#include <string_view>

// How a kernel is laid out in a processor's memory.
namespace drypod::tile {

// The script also defines the C library's functions, as stubs that trap to the emulator.
std::string linker_script();

// The bytes of a section of a 32-bit ELF file; none if it is missing.
std::string elf_section(std::string_view file, std::string_view name);

}  // namespace drypod::tile
