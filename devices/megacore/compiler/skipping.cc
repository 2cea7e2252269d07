#include "drypod/devices/megacore/compiler/skipping.h"

#include <algorithm>
#include <array>

#include "drypod/devices/megacore/compiler/rules.h"
#include "drypod/devices/megacore/interpreter/interpreter.h"

namespace drypod::megacore {

bool is_vector_work(const mosaic::Op& op, const std::vector<mosaic::Type>& types) {
  const auto is_vector = [&](mosaic::ValueId id) {
    return id != mosaic::kNoValue && types[id].is_vector();
  };
  return (effects_of(op.name) <= OpEffects::kStore || op.name == "tpu.prng_random_bits") &&
         (std::ranges::any_of(op.operands, is_vector) ||
          std::ranges::any_of(op.results, is_vector));
}

void skip(const SkippedOp& op, std::span<Instruction> code) {
  alignas(8) static std::array<std::byte, 8> zero{};
  if (op.first == op.end) return;
  for (size_t address = op.first; address < op.end; ++address) {
    code[address] = {.run = [](Interpreter&) {}, .site = code[address].site};
  }
  code[op.first].run = [results = op.results](Interpreter& core) {
    for (const Register& result : results) {
      core.registers().set(result, {zero.data(), Dims::filled(result.type.shape.size(), 0)});
    }
  };
}

}  // namespace drypod::megacore
