#include "drypod/launcher/frontends/xla/bindings.h"

#include <algorithm>

namespace drypod::launcher {

Bindings::Bindings(const KernelSpec& kernel, std::span<std::byte* const> buffers) {
  for (int i = 0; i < kernel.bindings(); ++i) {
    const ArraySpec& array = kernel.array(i);
    const auto size = static_cast<size_t>(array.bytes());
    const int bits = bit_width(array.type);
    if (bits >= 8) {
      payloads_.push_back(Payload::borrow({buffers[i], size}));
      continue;
    }
    const int owner = kernel.owner_of(i);
    const Payload elements = owner != i ? payloads_[owner] : Payload::allocate(size);
    payloads_.push_back(elements);
    if (!kernel.is_operand(i)) packed_results_.push_back({bits, elements, buffers[i]});
    for (size_t e = 0; kernel.is_operand(i) && e < size; ++e) {
      elements.data()[e] =
          (buffers[i][e * bits / 8] >> (e * bits % 8)) & static_cast<std::byte>((1 << bits) - 1);
    }
  }
}

void Bindings::write_results() const {
  for (const auto& [bits, elements, buffer] : packed_results_) {
    std::fill_n(buffer, (elements.size() * bits + 7) / 8, std::byte{0});
    for (size_t e = 0; e < elements.size(); ++e) {
      buffer[e * bits / 8] |= elements.data()[e] << (e * bits % 8);
    }
  }
}

}  // namespace drypod::launcher
