#include "drypod/devices/tile/machine/tile_engine.h"

#include <algorithm>
#include <bit>

#include "drypod/devices/tile/machine/packer.h"

namespace drypod::tile {
namespace {

using abi::Call;

constexpr uint32_t kMailboxDepth = 4;
constexpr uint32_t kLargestBlock = 16;  // more would overflow any Dst

// Whether unpack hands tiles to math for it.
bool has_operands(Call call) {
  return call == Call::kCopy || (call >= Call::kTilize && call <= Call::kReduce);
}

abi::MatmulOptions block_of(uint32_t bits) {
  auto options = std::bit_cast<abi::MatmulOptions>(bits);
  options.rows = std::min<uint32_t>(options.rows, kLargestBlock + 1);
  options.columns = std::min<uint32_t>(options.columns, kLargestBlock + 1);
  return options;
}

}  // namespace

TileEngine::TileEngine(const Image::Kernel& config, CircularBuffers& buffers, L1& l1)
    : memory_{config, buffers, l1},
      configuration_(buffers),
      sources_("source registers", kSourceIndex, kSourceBanks),
      dst_(config),
      vector_unit_(dst_) {}

std::optional<uint32_t> TileEngine::call(Issuer& issuer, Call call,
                                         const CallArguments& arguments) {
  if (call == Call::kPost || call == Call::kReceive) {
    return use_mailbox(issuer, call == Call::kPost, arguments[0], arguments[1]);
  }
  std::optional<uint32_t> result;
  if (issuer.who.processor == abi::kUnpack) {
    result = done_if(unpack(issuer, call, arguments));
    if (result) configuration_.on_unpack(issuer, call, arguments);
  } else if (issuer.who.processor == abi::kMath) {
    result = math(issuer, call, arguments);
    if (result) configuration_.on_math(issuer, call, arguments);
  } else {
    result = done_if(pack(issuer, call, arguments));
    if (result) configuration_.on_pack(issuer, call, arguments);
  }
  return result;
}

bool TileEngine::unpack(Issuer& issuer, Call call, const CallArguments& a) {
  if (call == Call::kCheckPitch) {
    check_pitch(memory_.buffers, issuer, {a[0], a[1], a[2], a[3], a[4] != 0});
  }
  if (!has_operands(call)) return true;
  if (!sources_.reserve(issuer, 1)) return false;

  Unpacker unpacker(memory_, issuer, banks_[sources_.pushed() % kSourceBanks]);
  if (call == Call::kCopy) {
    unpacker.tile(a[0], a[1], true);
  } else if (call == Call::kTilize) {
    unpacker.tilized(a[0], a[1], a[2], a[3]);
  } else if (call == Call::kUntilize) {
    unpacker.untilized(a[0], a[1], a[2]);
  } else if (call == Call::kMatmul) {
    const abi::MatmulOptions block = block_of(a[0]);
    for (uint32_t row = 0; row < block.rows; ++row) unpacker.tile(a[1], a[3] + row * a[6]);
    for (uint32_t column = 0; column < block.columns; ++column) {
      Tile& tile = unpacker.tile(a[2], a[4] + column);
      if (block.transpose) transpose(tile);
    }
  } else {
    unpacker.tile(a[1], a[3]);
    unpacker.tile(a[2], a[4]);
  }
  sources_.push(issuer, 1);
  return true;
}

std::optional<uint32_t> TileEngine::math(Issuer& issuer, Call call, const CallArguments& a) {
  if (has_operands(call)) {
    if (!sources_.wait(issuer, 1)) return std::nullopt;
    compute(issuer, call, a, banks_[sources_.popped() % kSourceBanks]);
    sources_.pop(issuer, 1);
    return 0;
  }
  switch (call) {
    case Call::kAcquireDst:
      return done_if(dst_.acquire(issuer));
    case Call::kSplat:
      return vector_unit_.splat(a[0]);
    case Call::kLanes:
      return vector_unit_.apply(issuer, a[0], a[1], a[2], a[3]);
    case Call::kScan:
      return vector_unit_.scan(issuer, a[0], a[1], static_cast<abi::Scan>(a[2]));
    case Call::kCommitDst:
      dst_.commit(issuer);
      return 0;
    case Call::kKeep:
      vector_unit_.keep(issuer, a[0], a[1], std::bit_cast<abi::KeepOptions>(a[2]));
      return 0;
    case Call::kTransposeDst:
      transpose(dst_.update(issuer, a[0]));
      return 0;
    default:
      return 0;
  }
}

void TileEngine::compute(Issuer& issuer, Call call, const CallArguments& a, Operands& in) {
  const Precision precision{static_cast<int>(memory_.config.fidelity_phases()), in.mantissa_bits,
                            dst_.is_wide()};
  // Unpack and math disagree only if the kernel gives them different code.
  if (in.tiles.size() < 2) in.tiles.resize(2);
  if (call == Call::kMatmul) return multiply(issuer, a, in, precision);
  issuer.work({Issuer::Work::Kind::kElementwise, in.bytes});

  Tile& first = in.tiles[0];
  if (call == Call::kReduce) {
    reduce(std::bit_cast<abi::ReduceOptions>(a[0]), first, in.tiles[1], dst_.write(issuer, a[5]),
           precision);
  } else if (call == Call::kBinary) {
    const auto options = std::bit_cast<abi::BinaryOptions>(a[0]);
    Precision with_dst = precision;
    if (options.reuse != abi::kNoReuse) {
      constexpr int kSourceBits = 10;
      truncate(in.tiles[options.reuse == abi::kDstIsFirst ? 0 : 1], dst_.update(issuer, a[5]),
               kSourceBits);
      with_dst.mantissa_bits = kSourceBits;
    }
    combine(options, first, in.tiles[1], dst_.write(issuer, a[5]), with_dst);
  } else if (call == Call::kCopy) {
    broadcast(first, static_cast<abi::Broadcast>(a[3] % 4));
    if ((a[4] & abi::kWithinFaces) != 0) transpose(first);
    if (a[4] == abi::kSwapFaces || a[4] == abi::kWithinFaces) swap_faces(first);
    dst_.write(issuer, a[2]).tile = first;
  } else {
    dst_.write(issuer, 0).tile = first;
  }
}

void TileEngine::multiply(Issuer& issuer, const CallArguments& a, Operands& in,
                          Precision precision) {
  const abi::MatmulOptions block = block_of(a[0]);
  const uint32_t rows = block.rows;
  const uint32_t columns = block.columns;
  if (in.tiles.size() < rows + columns) in.tiles.resize(rows + columns);
  for (uint32_t row = 0; row < rows; ++row) narrow_source_b(in.tiles[row], precision);
  for (uint32_t i = rows; i < rows + columns; ++i) narrow_source_a(in.tiles[i], precision);
  for (uint32_t i = 0; i < rows * columns; ++i) {
    multiply_matrices(in.tiles[i / columns], in.tiles[rows + i % columns],
                      dst_.write(issuer, a[5] + i), precision);
    // The two unpackers work side by side.
    if (!issuer.probes.empty()) {
      issuer.work({Issuer::Work::Kind::kMatmul,
                   in.bytes * std::max(rows, columns) / (rows + columns) / (rows * columns),
                   precision.phases});
    }
  }
}

bool TileEngine::pack(Issuer& issuer, Call call, const CallArguments& a) {
  const auto options = std::bit_cast<abi::PackOptions>(a[0]);
  if (call == Call::kWaitDst) return dst_.wait(issuer);
  if (call == Call::kReleaseDst) {
    dst_.release(issuer);
  } else if (call == Call::kPackTile) {
    pack_tile(memory_, issuer, dst_.read(issuer, a[1]), options, a[2], a[3]);
  } else if (call == Call::kPackRows) {
    pack_into_rows(memory_, issuer, dst_.read(issuer, a[1]), options, a[2],
                   {a[3], a[4], a[5], {a[6] >> 8, a[6] & 0xFF}});
  }
  return true;
}

std::optional<uint32_t> TileEngine::use_mailbox(Issuer& issuer, bool posts, uint32_t peer,
                                                uint32_t value) {
  const uint32_t self = issuer.who.processor;
  peer %= abi::kProcessors;
  const uint32_t index = posts ? self * abi::kProcessors + peer : peer * abi::kProcessors + self;
  std::optional<Mailbox>& mailbox = mailboxes_[index];
  if (!mailbox) mailbox = Mailbox{{"mailbox", kMailboxIndex + index, kMailboxDepth}};
  if (!(posts ? mailbox->slots.reserve(issuer, 1) : mailbox->slots.wait(issuer, 1))) {
    return std::nullopt;
  }
  if (posts) {
    mailbox->values.push_back(value);
    mailbox->slots.push(issuer, 1);
  } else {
    value = mailbox->values.front();
    mailbox->values.pop_front();
    mailbox->slots.pop(issuer, 1);
  }
  return value;
}

}  // namespace drypod::tile
