#include "drypod/devices/tile/builtins/programs.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "drypod/devices/tile/hardware/format.h"

namespace drypod::tile {
namespace {

using devices::Builtin;
using Op = Builtin::Op;
using enum ElementType;

constexpr int64_t kWidestBlock = 64;  // in tiles: four of f32 fill most of L1

std::string kernel(std::string_view file, std::string_view config, std::string_view runtime_args,
                   std::string_view more = "") {
  return fmt::format(R"(kernels {{ name: "{0}" source: '#include "builtins/kernels/{0}.cpp"' )"
                     R"({1} runtime_args: "{2}" {3} }} )",
                     file, config, runtime_args, more);
}

std::string constants(std::string_view list) {
  return fmt::format(R"(compile_time_args: "{}")", list);
}

std::string tensor(std::string_view name) {
  return fmt::format("{0}.address, {0}.page_size", name);
}

// The operands are a, b and c, and the result is y. It has as many cores as `units` can keep busy.
std::string frame(const Builtin& builtin, int64_t units, const Geometry& geometry) {
  const int64_t cores = std::clamp<int64_t>(units, 1, geometry.cores());
  std::string text =
      fmt::format(R"(core_ranges: "0..{}, 0..{}" )", std::min<int64_t>(cores, geometry.width()) - 1,
                  divide_up(cores, geometry.width()) - 1);
  for (size_t i = 0; i < builtin.operands.size(); ++i) {
    text += fmt::format(R"(tensors {{ name: "{:c}" }} )", 'a' + i);
  }
  return text + R"(tensors { name: "y" } )";
}

std::string buffers_like_tensors(const Builtin& builtin) {
  std::string text = R"(cbs { index: 16 like: "y" pages: "2" } )";
  for (size_t i = 0; i < builtin.operands.size(); ++i) {
    text += fmt::format(R"(cbs {{ index: {} like: "{:c}" pages: "2" }} )", i, 'a' + i);
  }
  return text;
}

// Shapes of a lower rank are padded with ones to that of a matrix.
Dims padded_to_rank(const Dims& shape, int rank) {
  Dims padded = Dims::filled(std::max(rank, 2) - shape.size(), 1);
  for (const int64_t size : shape) padded.push_back(size);
  return padded;
}

Dims in_tiles(const Dims& shape) {
  Dims tiles = padded_to_rank(shape, shape.size());
  for (const int d : {tiles.size() - 2, tiles.size() - 1})
    tiles[d] = divide_up(tiles[d], kTileSide);
  return tiles;
}

int64_t height_of(const Dims& shape) { return shape.size() < 2 ? 1 : shape[shape.size() - 2]; }

std::string share_of(int64_t units, int64_t each = 1) {
  return fmt::format("{1} * share_start({0}), {1} * share({0})", units, each);
}

std::string tile_reader(const Builtin& builtin, std::string_view share) {
  const Dims result = in_tiles(builtin.results[0].shape);
  std::string arguments = fmt::format("{}, {}", share, result.size());
  for (size_t i = 0; i < builtin.operands.size(); ++i) {
    const Dims own = in_tiles(builtin.operands[i].shape);
    const Dims strides = dense_strides(own, 1);
    arguments += ", " + tensor(std::string(1, 'a' + i));
    for (int d = result.size() - 1; d >= 0; --d) {
      arguments += fmt::format(", {}, {}", result[d], own[d] == 1 ? 0 : strides[d]);
    }
  }
  return kernel("read_tiles", "reader {}", arguments,
                constants(fmt::to_string(builtin.operands.size())));
}

std::string tile_writer(const Builtin& builtin, std::string_view share) {
  return kernel("write_tiles", "writer {}",
                fmt::format("{}, {}, y.columns, {}", tensor("y"),
                            height_of(builtin.results[0].shape), share));
}

std::optional<std::string> write_relayout(const Builtin& builtin, const Geometry& geometry) {
  const ArraySpec& array = builtin.operands[0];
  const bool tilizes = array.layout == Layout::kRowMajor;
  const auto [plain, tiled] = std::minmax(array.layout, builtin.results[0].layout);
  const int bytes = storage_bytes(array.type);
  // The host makes block floats, as in TT-Metalium, and rows that DRAM reads could not align.
  if (plain != Layout::kRowMajor || tiled != Layout::kTiled32x32 ||
      kTileSide * bytes % geometry.dram_alignment != 0) {
    return std::nullopt;
  }
  const Dims tiles = in_tiles(array.shape);
  int64_t width = std::min(tiles.back(), kWidestBlock);
  while (tiles.back() % width != 0) --width;
  const int64_t blocks = tiles.product() / width;

  std::string text = frame(builtin, blocks, geometry);
  // As integers, the elements keep every bit.
  for (const int index : {0, 16}) {
    text += fmt::format(R"(cbs {{ index: {} data_format: UInt{} pages: "{}" }} )", index, 8 * bytes,
                        2 * width);
  }
  const std::string direction = constants(tilizes ? "1" : "0");
  text += kernel("move_rows", tilizes ? "reader {}" : "writer {}",
                 fmt::format("{}, {}, {}, {}, {}", tensor(tilizes ? "a" : "y"),
                             height_of(array.shape), width, tiles.back() / width, share_of(blocks)),
                 direction);
  text += kernel("change_layout", "compute { fp32_dest_acc_en: true }",
                 fmt::format("{}, share({})", width, blocks), direction);
  return text + (tilizes ? tile_writer : tile_reader)(builtin, share_of(blocks, width));
}

bool is_number(ElementType type) {
  constexpr std::array kTypes{kF32, kBF16, kF16, kI32, kI16, kI8};
  return std::ranges::count(kTypes, type) > 0;
}

// From what Dst holds for one type to what it must hold for the packer to give another.
std::string cast(ElementType from, bool is_unsigned, ElementType to, bool to_unsigned) {
  const auto integer = [](bool has_no_sign) {
    return has_no_sign ? Format::kUInt32 : Format::kInt32;
  };
  Format target = to == kBF16 ? Format::kBFloat16 : Format::kFloat32;
  if (!is_float(to)) target = integer(to_unsigned);
  return fmt::format("typecast_tile<{}, {}>(0);",
                     static_cast<int>(is_float(from) ? Format::kFloat32 : integer(is_unsigned)),
                     static_cast<int>(target));
}

std::optional<std::string_view> operation_for(const Builtin& builtin) {
  const ElementType type = builtin.operands[0].type;
  const auto either = [&](const char* for_floats, const char* for_integers) {
    const char* const call = is_float(type) ? for_floats : for_integers;
    return call != nullptr ? std::optional<std::string_view>(call) : std::nullopt;
  };
  const bool is_ordered = type != kI32 || !builtin.is_unsigned;
  switch (builtin.op) {
    case Op::kAdd:
      return either("add_binary_tile(0, 1, 0);", "add_int_tile(0, 1, 0);");
    case Op::kSubtract:
      return either("sub_binary_tile(0, 1, 0);", "sub_int_tile(0, 1, 0);");
    case Op::kMultiply:
      return either("mul_binary_tile(0, 1, 0);", "mul_int_tile(0, 1, 0);");
    case Op::kMaximum:
      return either("binary_max_tile(0, 1, 0);", is_ordered ? "binary_max_int32_tile(0, 1, 0);"
                                                            : "binary_max_uint32_tile(0, 1, 0);");
    case Op::kMinimum:
      return either("binary_min_tile(0, 1, 0);", is_ordered ? "binary_min_int32_tile(0, 1, 0);"
                                                            : "binary_min_uint32_tile(0, 1, 0);");
    case Op::kRelu:
      return either("relu_tile(0);", builtin.is_unsigned ? "" : "relu_tile_int32(0);");
    case Op::kGelu:
      return either("gelu_tanh_tile(0);", nullptr);
    case Op::kExp:
      return either("exp_tile(0);", nullptr);
    case Op::kTanh:
      return either("tanh_tile(0);", nullptr);
    default:
      return "";
  }
}

std::optional<std::string> write_elementwise(const Builtin& builtin, const Geometry& geometry) {
  const ElementType type = builtin.operands[0].type;
  const ArraySpec& result = builtin.results[0];
  const std::optional<std::string_view> call = operation_for(builtin);
  if (!call || !is_number(type) || !is_number(result.type)) return std::nullopt;

  std::string operation;
  std::vector<int> broadcasts;
  for (const ArraySpec& operand : builtin.operands) {
    if (!is_float(type) && !builtin.is_unsigned && type != kI32) {
      operation += fmt::format("left_shift_tile({0}, {1}); right_shift_tile({0}, {1});",
                               broadcasts.size(), 32 - bit_width(type));
    }
    const bool repeats_column =
        !result.shape.empty() && operand.shape.back() != result.shape.back();
    const bool repeats_row = height_of(operand.shape) != height_of(result.shape);
    broadcasts.push_back((repeats_column ? 1 : 0) + (repeats_row ? 2 : 0));
  }
  operation += *call;
  operation += cast(type, builtin.is_unsigned, result.type, builtin.parameter != 0);

  const int64_t tiles = in_tiles(result.shape).product();
  return frame(builtin, tiles, geometry) + buffers_like_tensors(builtin) +
         tile_reader(builtin, share_of(tiles)) + tile_writer(builtin, share_of(tiles)) +
         kernel("elementwise", "compute { fp32_dest_acc_en: true unpack_to_dest_fp32: [0, 1] }",
                fmt::format("share({})", tiles),
                fmt::format(R"({} defines: "OPERATION={}")",
                            constants(fmt::to_string(fmt::join(broadcasts, ", "))), operation));
}

std::optional<std::string> write_matmul(const Builtin& builtin, const Geometry& geometry) {
  const ArraySpec& result = builtin.results[0];
  for (const ElementType type : {builtin.operands[0].type, result.type}) {
    if (!is_number(type) || !is_float(type)) return std::nullopt;
  }
  const int64_t tiles = in_tiles(result.shape).product();
  return frame(builtin, tiles, geometry) + buffers_like_tensors(builtin) +
         kernel("read_factors", "reader {}",
                fmt::format("{}, {}, a.columns, y.tile_columns, {}", tensor("a"), tensor("b"),
                            share_of(tiles))) +
         kernel("matmul", "compute { fp32_dest_acc_en: true }",
                fmt::format("a.tile_columns, share({})", tiles),
                fmt::format(R"(defines: "OPERATION={}")", cast(kF32, false, result.type, false))) +
         tile_writer(builtin, share_of(tiles));
}

std::string write_collective(const Builtin& builtin, const Geometry& geometry) {
  const int kind = static_cast<int>(builtin.op) - static_cast<int>(Op::kAllGather);
  return frame(builtin, 1, geometry) +
         fmt::format(R"(chips: {} cbs {{ index: 0 data_format: Float32 pages: "1" }} )"
                     "semaphores {{ id: 0 }} ",
                     builtin.chips) +
         kernel(
             "exchange", "writer {}",
             fmt::format("{}, chip, chips, {}, y.columns, {}, {}, {}, 1", kind, builtin.parameter,
                         tensor("a"), tensor(builtin.op == Op::kPermute ? "b" : "a"), tensor("y")));
}

}  // namespace

std::optional<std::string> write_builtin(const Builtin& builtin, const Geometry& geometry) {
  switch (builtin.op) {
    case Op::kNothing:
      return "";
    case Op::kRelayout:
      return write_relayout(builtin, geometry);
    case Op::kMatmul:
      return write_matmul(builtin, geometry);
    case Op::kAllGather:
    case Op::kAllToAll:
    case Op::kBroadcast:
    case Op::kPermute:
      return write_collective(builtin, geometry);
    case Op::kExpectEqual:
    case Op::kIota:
    case Op::kSumRows:
    case Op::kMaximumOfRows:
    case Op::kMinimumOfRows:
      return std::nullopt;
    default:
      return write_elementwise(builtin, geometry);
  }
}

}  // namespace drypod::tile
