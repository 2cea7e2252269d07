#include "drypod/devices/tile/machine/configuration.h"

#include <fmt/format.h>

#include <bit>
#include <string>
#include <string_view>

#include "drypod/devices/tile/hardware/format.h"

namespace drypod::tile {
namespace {

using abi::Call;
using abi::Operation;

// In the order of abi::Port.
constexpr std::array<std::string_view, 3> kPortNames{"source A", "source B", "the packer"};
constexpr std::array<std::string_view, 3> kReconfigurations{
    "reconfig_data_format_srca", "reconfig_data_format_srcb", "pack_reconfig_data_format"};

std::optional<Operation> operation_of(Call call, const CallArguments& a) {
  switch (call) {
    case Call::kCopy:
      return Operation{.kind = Operation::kCopy,
                       .broadcast = static_cast<abi::Broadcast>(a[3] % 4),
                       .transposition = static_cast<abi::Transposition>(a[4] % 4)};
    case Call::kBinary: {
      const auto options = std::bit_cast<abi::BinaryOptions>(a[0]);
      return Operation{.kind = Operation::kBinary,
                       .op = options.op,
                       .broadcast = options.broadcast,
                       .reuse = options.reuse};
    }
    case Call::kTilize:
      return Operation{.kind = Operation::kTilize};
    case Call::kUntilize:
      return Operation{.kind = Operation::kUntilize};
    case Call::kMatmul:
      return Operation{.kind = Operation::kMatmul};
    case Call::kReduce:
      return Operation{.kind = Operation::kReduce};
    default:
      return std::nullopt;
  }
}

std::string describe(Operation operation) {
  constexpr std::array kArithmetic{"a multiplication", "a division", "an addition",
                                   "a subtraction"};
  constexpr std::array kBroadcasts{"", " that broadcasts a column", " that broadcasts a row",
                                   " that broadcasts a scalar"};
  constexpr std::array kReuses{"", " with Dst first", " with Dst second", ""};
  switch (operation.kind) {
    case Operation::kCopy:
      return fmt::format("{}{}", operation.transposition == abi::kAsItIs ? "a copy" : "a transpose",
                         kBroadcasts[operation.broadcast]);
    case Operation::kBinary:
      return fmt::format("{}{}{}", kArithmetic[operation.op], kBroadcasts[operation.broadcast],
                         kReuses[operation.reuse]);
    case Operation::kTilize:
      return "a tilize";
    case Operation::kUntilize:
      return "an untilize";
    case Operation::kMatmul:
      return "a matmul";
    default:
      return "a reduction";
  }
}

}  // namespace

void Configuration::on_unpack(const Issuer& unpack, Call call, const CallArguments& a) {
  if (call == Call::kSetFormat) {
    if (a[0] < abi::kPacker) formats_[a[0]] = a[1];
    return;
  }
  const std::optional<Operation> operation = operation_of(call, a);
  if (!operation) return;
  // Which source takes an operand of a reduction, a broadcast copy or a reuse of Dst varies with
  // the release, the format and the direction, so either will do.
  if (call == Call::kMatmul) {
    check_format(unpack, abi::kSourceB, a[1]);
    check_format(unpack, abi::kSourceA, a[2]);
  } else if (call == Call::kBinary && operation->reuse == abi::kNoReuse) {
    check_format(unpack, abi::kSourceA, a[1]);
    check_format(unpack, abi::kSourceB, a[2]);
  } else if (call == Call::kReduce) {
    const bool is_swapped = is_set_for(abi::kSourceB, a[1]) && is_set_for(abi::kSourceA, a[2]);
    check_format(unpack, abi::kSourceA, a[is_swapped ? 2 : 1]);
    check_format(unpack, abi::kSourceB, a[is_swapped ? 1 : 2]);
  } else if (call == Call::kBinary || operation->broadcast != abi::kWhole) {
    check_either_source(unpack, a[call == Call::kBinary ? 1 : 0]);
  } else {
    check_format(unpack, abi::kSourceA, a[0]);
  }
}

void Configuration::on_math(const Issuer& math, Call call, const CallArguments& a) {
  if (call == Call::kSetOperation) operation_ = std::bit_cast<Operation>(a[0]);
  const std::optional<Operation> needed = operation_of(call, a);
  if (!needed) return;
  if (operation_ && std::bit_cast<uint32_t>(*operation_) == std::bit_cast<uint32_t>(*needed)) {
    return;
  }
  math.report(
      {FindingKind::kBrokenPromise,
       operation_
           ? fmt::format("{} follows the init of {}", describe(*needed), describe(*operation_))
           : fmt::format("{} has no init", describe(*needed)),
       "starts it", "the chip does what the last init chose: call this operation's init first",
       operation_ ? Severity::kError : Severity::kWarning});
}

void Configuration::on_pack(const Issuer& pack, Call call, const CallArguments& a) {
  if (call == Call::kSetFormat && a[0] == abi::kPacker) formats_[abi::kPacker] = a[1];
  if (call == Call::kSetPacksRows) packs_rows_ = a[0] != 0;
  if (call != Call::kPackTile && call != Call::kPackRows) return;
  check_format(pack, abi::kPacker, a[2]);
  const bool packs_rows = call == Call::kPackRows;
  if (packs_rows_.value_or(packs_rows) == packs_rows) return;
  pack.report({FindingKind::kBrokenPromise,
               packs_rows ? "the packer is asked for rows, and is set up for tiles"
                          : "the packer is asked for a tile, and is set up for rows",
               fmt::format("writes to circular buffer {}", a[2]),
               packs_rows ? "call pack_untilize_init or pack_untilize_dest_init first"
                          : "call pack_untilize_uninit first"});
}

bool Configuration::is_set_for(abi::Port port, uint32_t buffer) const {
  const auto unsigned_as_signed = [](Format format) {
    return format == Format::kUInt32 ? Format::kInt32 : format;
  };
  return formats_[port] == abi::kAnyFormat ||
         unsigned_as_signed(static_cast<Format>(formats_[port])) ==
             unsigned_as_signed(buffers_.format(buffer));
}

void Configuration::check_format(const Issuer& issuer, abi::Port port, uint32_t buffer) const {
  if (is_set_for(port, buffer)) return;
  const std::string action =
      fmt::format("{} circular buffer {}", port == abi::kPacker ? "writes to" : "reads", buffer);
  if (formats_[port] == abi::kNoFormat) {
    return issuer.report({FindingKind::kBrokenPromise,
                          fmt::format("nothing has given {} a format", kPortNames[port]), action,
                          "call compute_kernel_hw_startup first, with this core's circular buffers",
                          Severity::kWarning});
  }
  const auto set = static_cast<Format>(formats_[port]);
  const Format held = buffers_.format(buffer);
  // Kernels do move bits under another format of the same width, on purpose.
  issuer.report({FindingKind::kBrokenPromise,
                 fmt::format("{} is set for {}, and circular buffer {} holds {}", kPortNames[port],
                             name_of(set), buffer, name_of(held)),
                 action, fmt::format("call {} first", kReconfigurations[port]),
                 tile_bytes(set) == tile_bytes(held) ? Severity::kWarning : Severity::kError});
}

void Configuration::check_either_source(const Issuer& unpack, uint32_t buffer) const {
  if (!is_set_for(abi::kSourceB, buffer)) check_format(unpack, abi::kSourceA, buffer);
}

}  // namespace drypod::tile
