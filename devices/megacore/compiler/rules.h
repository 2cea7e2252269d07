#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace drypod::megacore {

class Builder;

// What the passes must know about an op. Those up to kLoad have no side effect, and are dropped if
// unused.
enum class OpEffects : uint8_t {
  kPure,
  kLanewise,  // its result can be computed straight into the memory that it is stored to
  kView,      // its result may share the elements of its first operand
  kLoad,      // its result may be the memory itself
  kStore,
  kSync,  // it may let a DMA change memory
  kOther,
};

struct Rule {
  OpEffects effects;
  std::function<void(Builder&)> lower;
};

// By op name.
using Rules = std::map<std::string, Rule, std::less<>>;

// Null for an op that we do not support.
const Rule* rule_for(std::string_view op);
OpEffects effects_of(std::string_view op);

void add_control_rules(Rules& rules);
void add_convolution_rules(Rules& rules);
void add_debug_rules(Rules& rules);
void add_lane_rules(Rules& rules);
void add_indexed_rules(Rules& rules);
void add_layout_rules(Rules& rules);
void add_matmul_rules(Rules& rules);
void add_matrix_unit_rules(Rules& rules);
void add_memory_rules(Rules& rules);
void add_reduction_rules(Rules& rules);
void add_ref_rules(Rules& rules);
void add_scan_rules(Rules& rules);
void add_source_rules(Rules& rules);
void add_subcore_sync_rules(Rules& rules);
void add_sync_rules(Rules& rules);

}  // namespace drypod::megacore
