#include "drypod/devices/tile/lowering/prelude.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>

#include "drypod/core/base/text.h"
#include "drypod/devices/tile/hardware/format.h"

namespace drypod::tile {
namespace {

using Compute = proto::tile::Kernel::Compute;

// In the order of abi::Processor.
constexpr std::array<std::string_view, abi::kProcessors> kProcessorMacros{
    "#define COMPILE_FOR_BRISC 1\n", "#define COMPILE_FOR_NCRISC 1\n",
    "#define COMPILE_FOR_TRISC 0\n#define TRISC_UNPACK 1\n#define UCK_CHLKC_UNPACK 1\n",
    "#define COMPILE_FOR_TRISC 1\n#define TRISC_MATH 1\n#define UCK_CHLKC_MATH 1\n",
    "#define COMPILE_FOR_TRISC 2\n#define TRISC_PACK 1\n#define UCK_CHLKC_PACK 1\n"};

std::string table(std::string_view name, const std::vector<uint32_t>& values) {
  std::string text = fmt::format("inline constexpr uint32_t {}[] = {{", name);
  for (const uint32_t value : values) text += fmt::format("{}u, ", value);
  return text + (values.empty() ? "0};\n" : "};\n");
}

std::string write_chip(const Geometry& geometry) {
  std::vector<uint32_t> x;
  std::vector<uint32_t> y;
  std::vector<uint32_t> offsets;
  for (const Geometry::Bank& bank : geometry.banks) {
    x.push_back(bank.x);
    y.push_back(bank.y);
    offsets.push_back(bank.offset);
  }
  return fmt::format(
             "#define ARCH_{} 1\n#define NUM_CIRCULAR_BUFFERS {}\n#define NUM_DRAM_BANKS {}\n"
             "#define NUM_L1_BANKS {}\n#define DRAM_ALIGNMENT {}\n"
             "#define LOG_BASE_2_OF_DRAM_ALIGNMENT {}\n#define NOC_MAX_BURST_SIZE {}\n"
             "#define MEM_L1_SIZE {}\ninline constexpr uint32_t kGridWidth = {};\n",
             geometry.architecture, geometry.circular_buffers, geometry.banks.size(),
             geometry.cores(), geometry.dram_alignment, std::countr_zero(geometry.dram_alignment),
             geometry.largest_packet_bytes, geometry.l1_bytes, geometry.width()) +
         table("kWorkerX", geometry.worker_x) + table("kWorkerY", geometry.worker_y) +
         table("kBankX", x) + table("kBankY", y) + table("kBankOffset", offsets);
}

std::string write_arguments(const CompileTimeInfo& info) {
  std::string names;
  std::vector<uint32_t> values;
  for (const auto& [name, value] : info.named_arguments) {
    names += fmt::format("\"{}\", ", name);
    values.push_back(value);
  }
  return fmt::format(
             "#define KERNEL_COMPILE_TIME_ARGS {}\ninline constexpr uint32_t kArgumentCount = {};\n"
             "inline constexpr const char* kArgumentNames[] = {{{}nullptr}};\n",
             fmt::join(info.arguments, ","), info.arguments.size(), names) +
         table("kArguments", info.arguments) + table("kNamedArguments", values);
}

std::string write_formats(const CompileTimeInfo& info) {
  const Compute& compute = info.compute;
  std::vector<uint32_t> formats(abi::kMostCircularBuffers, abi::kNoFormat);
  std::vector<uint32_t> unpacked = formats;
  std::vector<uint32_t> bytes(formats.size(), tile_bytes(Format::kBlockFloat8));
  for (const auto* const buffer : info.buffers) {
    const uint32_t index = buffer->index();
    auto format = static_cast<Format>(formats[index] = buffer->format());
    bytes[index] = tile_bytes(format);
    const auto& lossless = compute.unpack_to_dest_fp32();
    if (format == Format::kFloat32 && std::ranges::count(lossless, index) == 0) {
      format = compute.fp32_dest_acc_en() ? Format::kTf32 : Format::kBFloat16;
    }
    unpacked[index] = static_cast<uint32_t>(format);
  }
  const uint32_t phases = phases_of(compute);
  return table("kFormats", formats) + table("kUnpackedFormats", unpacked) +
         table("kTileBytes", bytes) +
         fmt::format(
             "inline constexpr bool kWideDst = {}, kFullSync = {}, kApproximate = {};\n"
             "inline constexpr uint32_t kFidelity = {};\n",
             compute.fp32_dest_acc_en(), compute.dst_full_sync_en(), compute.math_approx_mode(),
             phases == 1 ? 0 : phases);
}

// Comments and directives become blank.
std::string only_code(std::string_view source) {
  std::string code;
  while (!source.empty()) {
    const bool is_line = source.starts_with("//") || source.starts_with('#');
    if (!is_line && !source.starts_with("/*")) {
      code += source.front();
      source.remove_prefix(1);
      continue;
    }
    const std::string_view end = is_line ? "\n" : "*/";
    source.remove_prefix(std::min(source.find(end), source.size() - end.size()) + end.size());
    code += ' ';
  }
  return code;
}

std::string_view last_word(std::string_view text) {
  text = trimmed(text);
  return text.substr(text.find_last_of(" \t\n") + 1);
}

// From "uint32_t a, bool b".
std::string arguments_for(std::string_view parameters) {
  std::vector<std::string> arguments;
  for (const std::string_view parameter : split(parameters, ',')) {
    arguments.push_back(fmt::format("get_arg(args::{})", last_word(parameter)));
  }
  return fmt::format("{}", fmt::join(arguments, ", "));
}

}  // namespace

uint32_t phases_of(const Compute& compute) {
  const Compute::Fidelity fidelity = compute.math_fidelity();
  return fidelity >= Compute::LoFi && fidelity <= Compute::HiFi3 ? static_cast<uint32_t>(fidelity)
                                                                 : 4;
}

std::string write_prelude(const CompileTimeInfo& info, abi::Processor processor,
                          const Geometry& geometry) {
  const bool computes = processor >= abi::kUnpack;
  return fmt::format(
      "#include <stdint.h>\n{}#define NOC_INDEX {}\n"
      "namespace drypod::generated {{\n{}{}{}}}\n#include \"drypod/{}\"\n{}",
      kProcessorMacros[processor], info.noc, write_chip(geometry), write_arguments(info),
      write_formats(info), computes ? "base.h" : "dataflow.h", info.declarations);
}

std::string write_epilogue(std::string_view source) {
  const char* const start = "#include \"drypod/start.h\"\n";
  const std::string text = only_code(source);
  const std::string_view code = text;
  const size_t mark = code.find("TT_KERNEL ");
  const size_t open = code.find('(', mark);
  if (open == std::string_view::npos) return start;

  std::string entry(last_word(code.substr(0, open)));
  if (const std::string_view before = trimmed(code.substr(0, mark)); before.ends_with('>')) {
    const std::string_view list = before.substr(before.rfind('<') + 1);
    entry += fmt::format("<{}>", arguments_for(list.substr(0, list.size() - 1)));
  }
  return fmt::format("void kernel_main() {{ {}({}); }}\n{}", entry,
                     arguments_for(code.substr(open + 1, code.find(')', open) - open - 1)), start);
}

}  // namespace drypod::tile
