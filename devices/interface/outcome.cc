#include "drypod/devices/interface/outcome.h"

#include <iterator>

namespace drypod::devices {
namespace {

template <typename T>
void move_append(std::vector<T>& to, std::vector<T>& from) {
  to.insert(to.end(), std::make_move_iterator(from.begin()), std::make_move_iterator(from.end()));
}

}  // namespace

void Outcome::append(Outcome other) {
  move_append(findings, other.findings);
  move_append(findings_at_exit, other.findings_at_exit);
  move_append(barrier_leaks, other.barrier_leaks);
  halted |= other.halted;
  move_append(blocked, other.blocked);
  move_append(logs, other.logs);
  move_append(racy_reads, other.racy_reads);
  move_append(used_racy_reads, other.used_racy_reads);
  move_append(loans, other.loans);
  move_append(histories, other.histories);
}

}  // namespace drypod::devices
