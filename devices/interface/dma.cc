#include "drypod/devices/interface/dma.h"

namespace drypod::devices {

void Dma::for_each_run(
    const std::function<void(const memory::Ref&, const memory::Ref&)>& visit) const {
  const std::vector<int32_t>& rows = indirection->rows;
  for (int64_t first = 0, end = 1; first < std::ssize(rows); first = end++) {
    if (rows[first] == Indirection::kSkipped) continue;
    while (end < std::ssize(rows) && rows[end] == rows[end - 1] + 1) ++end;
    memory::Ref from = source.ref;
    memory::Ref to = destination.ref;
    from.slice(0, indirection->is_scatter ? first : rows[first], end - first);
    to.slice(0, indirection->is_scatter ? rows[first] : first, end - first);
    visit(from, to);
  }
}

}  // namespace drypod::devices
