#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <span>

#include "drypod/devices/tile/machine/finding_collector.h"
#include "drypod/devices/tile/machine/program.h"
#include "drypod/devices/tile/order/shadow_memory.h"

namespace drypod::tile {

// A tensor in DRAM. Its pages stay in order in the host's memory, and addresses in the banks are
// translated to them. Any thread may call it; no lock guards the bytes themselves.
class DramTensor {
 public:
  // Some bytes of one bank, from the tensor's address on. They may take in padding and later pages.
  struct Span {
    uint32_t bank = 0;
    int64_t offset = 0;
    int64_t bytes = 0;
  };

  // `plan`, `bytes` and `findings` outlive it.
  DramTensor(const Image::Tensor& plan, std::span<std::byte> bytes, uint32_t banks,
             bool is_writable, FindingCollector& findings)
      : plan_(plan), bytes_(bytes), banks_(banks), is_writable_(is_writable), findings_(findings) {}

  const Image::Tensor& plan() const { return plan_; }
  // The first address after it, in every bank.
  uint64_t end() const {
    return plan_.address() + divide_up(plan_.pages(), banks_) * plan_.page_stride();
  }
  // Throws Fault unless the span is part of the tensor, and may be used so.
  void check(Span span, bool writes) const;
  void record(Span span, Access access, const VectorClock& clock);

  // Padding reads as zeros, and keeps nothing.
  void read(Span span, std::byte* to) const;
  void write(Span span, const std::byte* from) const;

 private:
  // A launch does not say where its tensors are. It has one at 0, whose pages are the banks.
  bool is_all_of_dram() const { return plan_.address() == 0; }
  // Calls `visit(offset in the tensor, offset in the span, bytes)` for each page's part.
  template <typename Visit>
  void for_each_piece(Span span, const Visit& visit) const;

  const Image::Tensor& plan_;
  std::span<std::byte> bytes_;
  uint32_t banks_;
  bool is_writable_;
  FindingCollector& findings_;

  std::mutex mutex_;
  ShadowMemory shadow_;
};

}  // namespace drypod::tile
