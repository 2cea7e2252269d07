#include "drypod/devices/tile/tensix/vector_values.h"

#include "drypod/devices/tile/api/drypod/abi.h"

namespace drypod::tile::tensix {
namespace {

// No address or small number looks like a handle.
constexpr uint32_t kFirstHandle = 0x5FB10000;
constexpr size_t kFewestFree = 64;
constexpr Lanes kZeros{};

Lanes compare(abi::Comparison kind, const Lanes& a, const Lanes& b) {
  const auto each = [&](const auto& holds) {
    return each_lane([&](uint32_t i) { return holds(a[i], b[i]) ? ~0U : 0; });
  };
  switch (kind) {
    using enum abi::Comparison;
    case kSameBits:
      return each([](uint32_t x, uint32_t y) { return x == y; });
    case kSameValue:
      return each([](uint32_t x, uint32_t y) { return integer_of(x) == integer_of(y); });
    case kLessValue:
      return each([](uint32_t x, uint32_t y) { return integer_of(x) < integer_of(y); });
    case kLessRank:
      return each([](uint32_t x, uint32_t y) { return rank_of(x) < rank_of(y); });
    case kLessSigned:
      return each([](int32_t x, int32_t y) { return x < y; });
    default:
      return each([](uint32_t x, uint32_t y) { return x < y; });
  }
}

LaneMask mask_of(const Lanes& condition) {
  return lanes_where([&](uint32_t i) { return condition[i] != 0; });
}

}  // namespace

const Lanes& VectorValues::value_of(uint32_t handle) const {
  return handle - kFirstHandle < values_.size() ? values_[handle - kFirstHandle] : kZeros;
}

uint32_t VectorValues::keep(const Lanes& value, const Roots& roots) {
  if (free_.empty()) collect(roots);
  const uint32_t index = free_.back();
  free_.pop_back();
  values_[index] = value;
  return kFirstHandle + index;
}

void VectorValues::collect(const Roots& roots) {
  std::vector<bool> is_live(values_.size());
  for (const std::span<const uint32_t> words : {roots.registers, roots.stack}) {
    for (const uint32_t word : words) {
      if (word - kFirstHandle < is_live.size()) is_live[word - kFirstHandle] = true;
    }
  }
  for (uint32_t index = 0; index < is_live.size(); ++index) {
    if (!is_live[index]) free_.push_back(index);
  }
  while (free_.size() < kFewestFree) {
    free_.push_back(values_.size());
    values_.emplace_back();
  }
}

uint32_t VectorValues::call(VectorUnit& unit, Thread& thread, Instruction instruction,
                            std::span<const uint32_t, 4> operands, const Roots& roots) {
  const Lanes& d = value_of(operands[0]);
  const Lanes& c = value_of(operands[1]);
  const Lanes& b = value_of(operands[2]);
  const uint32_t detail = instruction.field(0, 4);
  // The results are copies, since keeping a value may move the others.
  switch (static_cast<abi::VectorOp>(instruction.opcode())) {
    using enum abi::VectorOp;
    case kConstant:
      return keep(splat(operands[0]), roots);
    case kAssign:
      if (unit.enabled() == kAllLanes || operands[0] == 0) return operands[1];
      return keep(select(unit.enabled(), c, d), roots);
    case kRead:
      return keep(unit.read(detail), roots);
    case kWrite:
      unit.write(detail, d);
      return 0;
    case kRestrict:
      unit.restrict_to(mask_of(d));
      return 0;
    default:
      break;
  }
  ++thread.usage.vector;
  switch (static_cast<abi::VectorOp>(instruction.opcode())) {
    using enum abi::VectorOp;
    case kCompare:
      return keep(compare(static_cast<abi::Comparison>(detail), d, c), roots);
    case kSelect:
      return keep(select(mask_of(d), c, b), roots);
    case kGatherRows:
      return keep(
          each_lane([&](uint32_t i) { return value_of(operands[i / 8])[detail % 4 * 8 + i % 8]; }),
          roots);
    case kLoad:
      return keep(unit.load(thread, instruction, kZeros), roots);
    case kStore:
      unit.store(thread, instruction, d);
      return 0;
    default:
      return keep(unit.arithmetic().compute(instruction, {value_of(operands[3]), b, c, d}), roots);
  }
}

}  // namespace drypod::tile::tensix
