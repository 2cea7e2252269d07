#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "drypod/devices/tile/tensix/instruction.h"

namespace drypod::tile::tensix {

// The front of one thread. A macro instruction stands for a loop over a template of nine words, and
// a replay for some instructions that were recorded earlier.
class Expander {
 public:
  static constexpr uint32_t kTemplateWords = 9;

  void set_template(uint32_t index, uint32_t word) { template_[index] = {word}; }
  // Appends what is to be executed for the instruction.
  void expand(Instruction instruction, std::vector<Instruction>& out);

 private:
  void expand_masked_loop(Instruction macro, std::vector<Instruction>& out);
  void expand_nested_loops(std::vector<Instruction>& out);
  void replay(Instruction instruction, std::vector<Instruction>& out);

  std::array<Instruction, kTemplateWords> template_;
  uint32_t upper_mask_ = 0;

  std::array<Instruction, 32> recorded_;
  uint32_t next_to_record_ = 0;
  uint32_t left_to_record_ = 0;
  bool executes_while_recording_ = false;
};

}  // namespace drypod::tile::tensix
