#include "drypod/devices/megacore/compiler/rules.h"

namespace drypod::megacore {

const Rule* rule_for(std::string_view op) {
  static const Rules kRules = [] {
    Rules rules;
    for (const auto add :
         {add_control_rules, add_convolution_rules, add_debug_rules, add_lane_rules,
          add_layout_rules, add_matmul_rules, add_matrix_unit_rules, add_memory_rules,
          add_reduction_rules, add_ref_rules, add_source_rules, add_sync_rules, add_indexed_rules,
          add_scan_rules, add_subcore_sync_rules}) {
      add(rules);
    }
    return rules;
  }();
  const auto rule = kRules.find(op);
  return rule == kRules.end() ? nullptr : &rule->second;
}

OpEffects effects_of(std::string_view op) {
  const Rule* const rule = rule_for(op);
  return rule != nullptr ? rule->effects : OpEffects::kOther;
}

}  // namespace drypod::megacore
