#include "drypod/devices/tile/machine/stream_registers.h"

#include <algorithm>

#include "drypod/devices/tile/hardware/metalium.h"

namespace drypod::tile {
namespace {

constexpr uint32_t kCreditMask = 0x1FFFF;
constexpr int kCreditShift = 6;

}  // namespace

StreamRegisters::Role StreamRegisters::role_of(const Geometry& geometry, uint32_t address) {
  constexpr std::array<uint32_t, 4> kOnWormhole{3, 4, 34, 64};
  constexpr std::array<uint32_t, 4> kOnBlackhole{8, 10, 270, 297};
  const auto& indices = is_wormhole(geometry) ? kOnWormhole : kOnBlackhole;
  return static_cast<Role>(std::ranges::find(indices, address % kStreamBytes / 4) -
                           indices.begin());
}

uint32_t StreamRegisters::word_for(const Geometry& geometry, uint32_t address) {
  return firmware_map(geometry).code + stream_of(address) * abi::kL1Alignment;
}

std::optional<StreamRegisters::Credit> StreamRegisters::credit_for(const Geometry& geometry,
                                                                   uint32_t address,
                                                                   uint32_t value) {
  const Role role = holds(address) ? role_of(geometry, address) : Role::kOther;
  if (role == Role::kPushed) return Credit{word_for(geometry, address), value, false};
  if (role != Role::kAddsCredit) return std::nullopt;
  return Credit{word_for(geometry, address),
                static_cast<uint32_t>(static_cast<int32_t>(value) >> kCreditShift), true};
}

uint32_t StreamRegisters::load(Issuer& issuer, uint32_t address,
                               std::map<uint32_t, uint32_t>& polled) {
  const Role role = role_of(geometry_, address);
  if (role <= Role::kPushed && buffers_.has(stream_of(address))) {
    return buffers_.count(issuer, stream_of(address), role == Role::kPushed);
  }
  if (role != Role::kCredit) return others_[address];
  const uint32_t word = word_for(geometry_, address);
  const uint32_t value = l1_.word(word);
  if (issuer.tracks_order) l1_.poll(word, issuer);
  polled.try_emplace(word, value);
  return value & kCreditMask;
}

void StreamRegisters::store(Issuer& issuer, uint32_t address, uint32_t value) {
  const Role role = role_of(geometry_, address);
  if (role <= Role::kPushed && buffers_.has(stream_of(address))) {
    return buffers_.set_count(issuer, stream_of(address), role == Role::kPushed, value);
  }
  others_[address] = value;
  const std::optional<Credit> credit = credit_for(geometry_, address, value);
  if (credit && credit->adds) l1_.land_increment(credit->address, credit->value, nullptr, {});
  if (credit && !credit->adds) l1_.put(credit->address, std::as_bytes(std::span(&value, 1)));
}

}  // namespace drypod::tile
