#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "drypod/devices/megacore/verifier/dataflow.h"
#include "drypod/devices/megacore/verifier/rules.h"

namespace drypod::megacore::verifier {

// Turns the rules that a kernel breaks into findings, one for each rule and line.
class Reporter {
 public:
  // The module and the findings outlive it.
  Reporter(const mosaic::Module& module, int generation, JaxVersion jax,
           std::vector<Finding>& findings)
      : module_(module), generation_(generation), jax_(jax), findings_(findings) {}

  // Does nothing if the rule does not hold for this chip and version.
  void report(std::string_view rule_name, const mosaic::Op& op, std::string action);

 private:
  const mosaic::Module& module_;
  int generation_;
  JaxVersion jax_;
  std::vector<Finding>& findings_;
};

// "f32[8,128]", with "?" for a dynamic size.
std::string describe(ElementType element, const Dims& shape);
inline std::string describe(const mosaic::Type& type) { return describe(type.element, type.shape); }

// Each takes any op of a TensorCore's program, and throws InputError if it is malformed.
void check_addressing(const mosaic::Op& op, const Dataflow& flow, Reporter& reporter);
void check_types(const mosaic::Op& op, const Dataflow& flow, Reporter& reporter);
void check_shapes(const mosaic::Op& op, const Dataflow& flow, Reporter& reporter);

}  // namespace drypod::megacore::verifier
