#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "drypod/devices/megacore/mosaic/ir.h"

namespace drypod::megacore::verifier {

// What the compiler can prove of an integer: it is `remainder` plus a multiple of `modulus`. So a
// constant has a modulus of 0, and a value of which nothing is known has one of 1.
struct Congruence {
  int64_t modulus = 1;
  int64_t remainder = 0;

  bool is_constant() const { return modulus == 0; }
  bool is(int64_t value) const { return is_constant() && remainder == value; }
  // The largest number that is known to divide it. That of the constant zero is 0.
  int64_t factor() const;
  bool is_multiple_of(int64_t divisor) const { return factor() % divisor == 0; }
};

// An entry function as the TPU's compiler has it after it folds constants and drops dead code.
//
// Divisibility follows the ops that `isGuaranteedDivisible` in jaxlib's tpu_dialect.cc follows, and
// no others: a maximum, a shift or a loop's carry hides it. Constants fold through every op.
class Dataflow {
 public:
  // Both outlive it. Throws InputError.
  Dataflow(const mosaic::Module& module, const mosaic::Op& entry);

  // The ops that remain, each before those nested in it.
  const std::vector<const mosaic::Op*>& ops() const { return ops_; }
  const mosaic::Type& type(mosaic::ValueId value) const { return module_.types[value]; }
  // Null for a block's argument.
  const mosaic::Op* definition(mosaic::ValueId value) const { return values_[value].definition; }
  const std::vector<const mosaic::Op*>& users(mosaic::ValueId value) const {
    return values_[value].users;
  }
  Congruence congruence(mosaic::ValueId value) const { return values_[value].congruence; }
  // Whether it follows from constants alone, whatever its type.
  bool is_folded(mosaic::ValueId value) const { return values_[value].is_folded; }

 private:
  struct Value {
    const mosaic::Op* definition = nullptr;
    std::vector<const mosaic::Op*> users;
    Congruence congruence;
    bool is_folded = false;
  };

  void follow(const mosaic::Block& block);
  void follow_loop(const mosaic::Op& loop);
  void follow_branch(const mosaic::Op& branch);
  Congruence evaluate(const mosaic::Op& op) const;
  std::optional<int64_t> fold(const mosaic::Op& op) const;
  void drop_unused();

  const mosaic::Module& module_;
  std::vector<Value> values_;
  std::vector<const mosaic::Op*> ops_;
};

// These throw InputError if the op has too few.
mosaic::ValueId operand_of(const mosaic::Op& op, size_t index);
mosaic::ValueId result_of(const mosaic::Op& op);

}  // namespace drypod::megacore::verifier
