#include "drypod/devices/tile/machine/unpacker.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

namespace drypod::tile {
namespace {

constexpr int kTf32Bits = 10;
constexpr int kBf16Bits = 7;

void refuse_block_floats(const Image::CircularBuffer& buffer) {
  if (!is_block_float(static_cast<Format>(buffer.format()))) return;
  throw Fault{FindingKind::kTileLayout, "block floats exist only as tiles",
              fmt::format("takes circular buffer {} for rows", buffer.index())};
}

}  // namespace

std::byte* TileMemory::touch(const Issuer& issuer, uint32_t buffer, uint32_t page, uint64_t offset,
                             uint64_t bytes, Access::Kind kind) const {
  const Image::CircularBuffer& plan = buffers.plan(buffer);
  const abi::CircularBufferView& view = issuer.context.circular_buffers[buffer];
  offset += page * view.fifo_page_size << abi::kComputeAddressShift;
  const bool packs = kind == Access::Kind::kPack;
  const uint64_t pointer = uint64_t{packs ? view.fifo_wr_ptr : view.fifo_rd_ptr}
                           << abi::kComputeAddressShift;
  const uint64_t end = plan.address() + plan.pages() * plan.page_bytes();
  // L1::check reports an access that starts within the guard bytes.
  if (pointer < end && pointer + offset >= end + kGuardBytes) {
    issuer.findings.report_always(
        issuer.where(), {FindingKind::kCircularBuffer,
                         fmt::format("a {} runs past the end of circular buffer {}",
                                     packs ? "write" : "read", buffer),
                         fmt::format("goes to byte {} of its {}", pointer + offset - plan.address(),
                                     end - plan.address()),
                         "a block never wraps round: the buffer must be a multiple of it",
                         packs ? Severity::kError : Severity::kWarning});
  }
  return l1.touch(pointer + offset, bytes, kind, issuer);
}

Unpacker::Unpacker(const TileMemory& memory, const Issuer& issuer, Operands& operands)
    : memory_(memory), issuer_(issuer), operands_(operands) {
  operands.bytes = 0;
  operands.mantissa_bits = 0;
}

const std::byte* Unpacker::read(uint32_t buffer, uint32_t page, uint64_t bytes) const {
  return memory_.touch(issuer_, buffer, page, 0, bytes, Access::Kind::kUnpack);
}

Tile& Unpacker::next() {
  if (operands_.tiles.size() == count_) operands_.tiles.emplace_back();
  return operands_.tiles[count_++];
}

void Unpacker::finish(Tile& tile, uint32_t buffer, bool to_dst) {
  const Format format = memory_.buffers.format(buffer);
  const Image::Kernel& config = memory_.config;
  int bits = format == Format::kFloat16 ? kTf32Bits : kBf16Bits;
  if (format == Format::kFloat32) {
    bits = config.wide_dst() ? kTf32Bits : kBf16Bits;
    const bool is_lossless =
        to_dst && config.wide_dst() && (config.lossless_buffers() >> buffer & 1) != 0;
    if (!is_lossless) truncate(tile, tile, bits);
  }
  operands_.bytes += tile_bytes(format);
  operands_.mantissa_bits = std::max(operands_.mantissa_bits, bits);
}

Tile& Unpacker::tile(uint32_t buffer, uint32_t page, bool to_dst) {
  const Format format = memory_.buffers.format(buffer);
  Tile& out = next();
  unpack_faces(format, read(buffer, page, tile_bytes(format)), out);
  finish(out, buffer, to_dst);
  return out;
}

void Unpacker::tilized(uint32_t buffer, uint32_t page, uint32_t width, uint32_t index) {
  refuse_block_floats(memory_.buffers.plan(buffer));
  const Format format = memory_.buffers.format(buffer);
  const int64_t row_bytes = kTileSide * element_bytes(format);
  const std::byte* const rows = read(buffer, page, kTileSide * row_bytes * std::max(width, 1U));
  Tile& out = next();
  unpack_rows(format, rows + index % std::max(width, 1U) * row_bytes, width * row_bytes, out);
  finish(out, buffer, true);
}

void Unpacker::untilized(uint32_t buffer, uint32_t width, uint32_t index) {
  const Format format = memory_.buffers.format(buffer);
  width = std::max(width, 1U);
  const std::byte* const tiles = read(buffer, 0, uint64_t{width} * tile_bytes(format));
  // A piece is 64 rows of faces, each of which is copied as it is stored.
  alignas(64) std::array<std::byte, tile_bytes(Format::kFloat32)> piece;
  const int64_t exponents = is_block_float(format) ? kExponentBytes : 0;
  const int64_t run_bytes = (tile_bytes(format) - exponents) / kExponentBytes;
  for (int64_t run = 0; run < kExponentBytes; ++run) {
    const int64_t element = index % width * kTileElements + run * kFaceSide;
    const int64_t row = element / (width * kTileSide);
    const int64_t column = element % (width * kTileSide);
    const std::byte* const from = tiles + column / kTileSide * tile_bytes(format);
    const int64_t face = row / kFaceSide * 2 + column % kTileSide / kFaceSide;
    const int64_t source_run = face * kFaceSide + row % kFaceSide;
    if (exponents != 0) piece[run] = from[source_run];
    std::memcpy(&piece[exponents + run * run_bytes], from + exponents + source_run * run_bytes,
                run_bytes);
  }
  Tile& out = next();
  unpack_faces(format, piece.data(), out);
  finish(out, buffer, false);
}

void check_pitch(const CircularBuffers& buffers, const Issuer& issuer, const PitchCheck& call) {
  const std::string_view verb = call.tilizes ? "tilize" : "untilize";
  const int64_t width = call.tiles * kTileSide;
  const auto report = [&](std::string message, std::string hint) {
    issuer.report({FindingKind::kTileLayout, std::move(message),
                   fmt::format("{}s {} tiles as 32 rows of {} elements", verb, call.tiles, width),
                   std::move(hint)});
  };
  if (call.tiles != call.tiles_at_init) {
    report(fmt::format("tilize_block is given {} tiles, and tilize_init {}", call.tiles,
                       call.tiles_at_init),
           "the row pitch comes from the one count, and the lower faces from the other");
  }

  const Image::CircularBuffer& rows = buffers.plan(call.row_major_buffer);
  refuse_block_floats(rows);
  const Image::CircularBuffer* wrong = nullptr;
  if (call.tiled_buffer < abi::kMostCircularBuffers) {
    // A part of a row of tiles is fine, if the rows themselves have that width.
    const Image::CircularBuffer& tiled = buffers.plan(call.tiled_buffer);
    if (tiled.tensor_is_tiled() && width > tiled.tensor_width()) wrong = &tiled;
  }
  if (rows.tensor_width() != 0 && !rows.tensor_is_tiled() && width != rows.tensor_width())
    wrong = &rows;
  if (wrong == nullptr) return;
  report(fmt::format("{} has the wrong row pitch for '{}', whose shard is {} elements wide", verb,
                     wrong->tensor(), wrong->tensor_width()),
         fmt::format("a call covers one row of tiles: make one call of {} tiles for each row, with "
                     "a pop and a push between calls",
                     divide_up(wrong->tensor_width(), kTileSide)));
}

}  // namespace drypod::tile
