#include "drypod/devices/tile/compiler/stubs.h"

#include <elf.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "drypod/core/base/error.h"
#include "drypod/core/base/files.h"

namespace drypod::tile {
namespace {

// The loader moves the code, and wants the tables for that even if they are empty.
constexpr char kSectionNames[] = "\0.text\0.symtab\0.strtab\0.rela.text";
constexpr uint32_t kCodeAddress = 0x1000;

struct Executable {
  Elf32_Ehdr header;
  Elf32_Phdr segment;
  alignas(16) KernelStub stub;
  Elf32_Sym symbol;
  std::array<Elf32_Shdr, 5> sections;
  char names[sizeof kSectionNames];
};

// The number that follows `label`, or else `otherwise`.
uint32_t number_after(const std::string& text, const std::string& label, uint32_t otherwise = 0) {
  const size_t at = text.find(label);
  return at == std::string::npos ? otherwise : std::strtoul(&text[at + label.size()], nullptr, 10);
}

}  // namespace

std::string executable_with(const KernelStub& stub) {
  constexpr uint32_t kCode = offsetof(Executable, stub);
  constexpr uint32_t kSymbols = offsetof(Executable, symbol);
  Executable file{};
  file.header = {
      .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS32, ELFDATA2LSB, EV_CURRENT},
      .e_type = ET_EXEC,
      .e_machine = EM_RISCV,
      .e_version = EV_CURRENT,
      .e_entry = kCodeAddress,
      .e_phoff = offsetof(Executable, segment),
      .e_shoff = offsetof(Executable, sections),
      .e_ehsize = sizeof file.header,
      .e_phentsize = sizeof file.segment,
      .e_phnum = 1,
      .e_shentsize = sizeof(Elf32_Shdr),
      .e_shnum = 5,
      .e_shstrndx = 3};
  file.segment = {PT_LOAD,     kCode,       kCodeAddress, kCodeAddress,
                  sizeof stub, sizeof stub, PF_R | PF_X,  4};
  file.stub = stub;
  file.sections = {
      {{},
       {1, SHT_PROGBITS, SHF_ALLOC | SHF_EXECINSTR, kCodeAddress, kCode, sizeof stub, 0, 0, 4, 0},
       {7, SHT_SYMTAB, 0, 0, kSymbols, sizeof(Elf32_Sym), 3, 1, 4, sizeof(Elf32_Sym)},
       {15, SHT_STRTAB, 0, 0, offsetof(Executable, names), sizeof file.names, 0, 0, 1, 0},
       {23, SHT_RELA, SHF_INFO_LINK, 0, kSymbols, 0, 2, 1, 4, sizeof(Elf32_Rela)}}};
  std::ranges::copy(kSectionNames, file.names);
  return {reinterpret_cast<const char*>(&file), sizeof file};
}

bool holds_stub(std::string_view file) {
  const size_t known = offsetof(Executable, stub) + sizeof KernelStub::kMagic;
  return file.starts_with(executable_with({}).substr(0, known));
}

KernelStub::Router describe_router(const std::vector<std::string>& arguments) {
  const std::string options = fmt::format("{}", fmt::join(arguments, " "));
  if (options.find("FULL_KERNEL_NAME=\"fabric_erisc_router/") == std::string::npos) {
    throw InputError("kernels of Ethernet cores are not emulated, except for the fabric's router");
  }
  const std::string table = read_file("../named_ct_arg_map_generated.h", 1 << 20);
  const auto named = [&](std::string_view name) {
    return number_after(table, fmt::format("\"{}\",", name));
  };
  const bool routes_in_mesh = named("IS_2D_FABRIC") != 0;
  // A header has 60 bytes besides a mesh's route, and 48 with the first 16 hops of a line's.
  const uint32_t header_bytes =
      routes_in_mesh ? 60 + number_after(options, "FABRIC_2D_PKT_HDR_ROUTE_BUFFER_SIZE=", 36)
                     : 48 + 4 * number_after(options, "FABRIC_1D_PKT_HDR_EXTENSION_WORDS=", 1);
  return {.status_address = named("EDM_STATUS_PTR_ADDR"),
          .stop_address = named("TERMINATION_SIGNAL_ADDR"),
          .header_bytes = static_cast<uint16_t>(divide_up(header_bytes, 16) * 16),
          .channel = static_cast<uint8_t>(named("MY_ETH_CHANNEL")),
          .direction = static_cast<Direction>(named("MY_DIRECTION") % kDirections),
          .routes_in_mesh = routes_in_mesh ? 1U : 0U};
}

}  // namespace drypod::tile
