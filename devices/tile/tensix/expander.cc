#include "drypod/devices/tile/tensix/expander.h"

namespace drypod::tile::tensix {
namespace {

bool is_nothing(Instruction instruction) { return instruction.opcode() == Opcode::kNothing; }

}  // namespace

void Expander::expand(Instruction instruction, std::vector<Instruction>& out) {
  if (instruction.opcode() == Opcode::kSetMacroMask) {
    upper_mask_ = instruction.field(0, 16);
  } else if (instruction.opcode() != Opcode::kMacro) {
    replay(instruction, out);
  } else if (instruction.bit(23)) {
    expand_nested_loops(out);
  } else {
    expand_masked_loop(instruction, out);
  }
}

// Each turn does its usual steps, or those for skipping if its bit of the mask is set.
void Expander::expand_masked_loop(Instruction macro, std::vector<Instruction>& out) {
  const auto& [unused, flags, second, first, extra1, extra2, extra3, skip_first, skip_second] =
      template_;
  uint32_t mask = upper_mask_ << 16 | macro.field(0, 16);
  for (uint32_t turn = 0; turn <= macro.field(16, 7); ++turn, mask >>= 1) {
    const bool skips = mask % 2 != 0;
    replay(skips ? skip_first : first, out);
    if (!skips && flags.bit(1)) {
      for (const Instruction extra : {extra1, extra2, extra3}) replay(extra, out);
    }
    if (flags.bit(0)) replay(skips ? skip_second : second, out);
  }
}

void Expander::expand_nested_loops(std::vector<Instruction>& out) {
  const auto& [outer, inner, start, end, second_end, even, odd, very_last, last] = template_;
  const uint32_t turns = outer.field(0, 7);
  const bool alternates = !is_nothing(odd);
  const uint32_t steps = inner.field(0, 7) * (alternates ? 2 : 1);
  for (uint32_t turn = 1; turn <= turns; ++turn) {
    if (!is_nothing(start)) replay(start, out);
    for (uint32_t step = 1; step < steps; ++step) {
      replay(alternates && step % 2 == 0 ? odd : even, out);
    }
    if (steps > 0) replay(turn == turns ? very_last : last, out);
    if (is_nothing(end)) continue;
    replay(end, out);
    if (!is_nothing(second_end)) replay(second_end, out);
  }
}

void Expander::replay(Instruction instruction, std::vector<Instruction>& out) {
  if (left_to_record_ > 0) {
    recorded_[next_to_record_++ % recorded_.size()] = instruction;
    --left_to_record_;
    if (executes_while_recording_) out.push_back(instruction);
    return;
  }
  if (instruction.opcode() != Opcode::kReplay) return out.push_back(instruction);

  const uint32_t first = instruction.field(14, 5);
  const uint32_t count = (instruction.field(4, 6) + 63) % 64 + 1;
  if (instruction.bit(0)) {
    next_to_record_ = first;
    left_to_record_ = count;
    executes_while_recording_ = instruction.bit(1);
    return;
  }
  for (uint32_t i = first; i < first + count; ++i) out.push_back(recorded_[i % recorded_.size()]);
}

}  // namespace drypod::tile::tensix
