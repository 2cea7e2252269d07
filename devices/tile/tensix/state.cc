#include "drypod/devices/tile/tensix/state.h"

#include <utility>

namespace drypod::tile::tensix {

void State::step(Thread& thread, uint32_t mode, bool steps_phase) const {
  const Configuration& modes = thread.configuration;
  if (thread.uses_upper_modes || modes.has(own::kUsesUpperModes)) mode |= 4;

  const uint32_t steps = modes.get(own::kSourceSteps, architecture == kWormhole ? 2 * mode : mode);
  for (const SourceName source : {kA, kB}) {
    const Instruction own_steps{steps >> 8 * source};
    Counter& row = thread.source_rows[source];
    row.advance(own_steps.field(0, 6), own_steps.bit(6));
    if (own_steps.bit(7)) row.set(0);
  }

  const Instruction dst_steps{modes.get(own::kDstSteps, mode)};
  thread.dst_row.advance(dst_steps.field(0, 10), dst_steps.bit(10) && !dst_steps.bit(12));
  if (dst_steps.bit(12)) thread.dst_row.saved = thread.dst_row.value;
  if (dst_steps.bit(11)) thread.dst_row.set(0);
  if (steps_phase) thread.phase = dst_steps.bit(15) ? 0 : thread.phase + dst_steps.field(13, 2);

  const Instruction mode_steps{modes.get(own::kModeSteps, mode)};
  if (mode_steps.field(0, 2) != 0) thread.uses_upper_modes = !thread.uses_upper_modes;
  if (mode_steps.bit(4)) thread.uses_upper_modes = false;
}

bool State::await_full(Thread& thread, uint32_t source) {
  Source::Bank& bank = sources[source].in_use();
  if (!bank.is_full) {
    thread.wait = source == kA ? "waits for the unpacker to fill SrcA"
                               : "waits for the unpacker to fill SrcB";
    return false;
  }
  if (!std::exchange(bank.is_awaited, true)) {
    core.await(kFilled + 2 * source + sources[source].matrix_bank, 0);
  }
  return true;
}

bool State::await_free(Thread& thread, uint32_t source, uint32_t bank) {
  Source::Bank& wanted = sources[source].banks[bank];
  if (wanted.is_full) {
    thread.wait = source == kA ? "waits for math to free SrcA" : "waits for math to free SrcB";
    return false;
  }
  if (!std::exchange(wanted.is_awaited, true)) core.await(kFreed + 2 * source + bank, 0);
  return true;
}

void State::hand_over(uint32_t source, DataFormat format) {
  Source::Bank& bank = sources[source].filling();
  bank.format = format;
  bank.is_full = true;
  bank.is_awaited = false;
  bank.is_undefined &= !bank.is_defined;
  core.signal(kFilled + 2 * source + sources[source].unpacker_bank);
  sources[source].unpacker_bank ^= 1;
}

void State::release(uint32_t source) {
  Source::Bank& bank = sources[source].in_use();
  if (!bank.is_full) return;
  bank.is_full = bank.is_awaited = bank.is_defined = bank.is_undefined = false;
  core.signal(kFreed + 2 * source + sources[source].matrix_bank);
}

}  // namespace drypod::tile::tensix
