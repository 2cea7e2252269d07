#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <span>

#include "drypod/devices/tile/machine/program.h"
#include "drypod/devices/tile/machine/witness.h"
#include "drypod/devices/tile/order/shadow.h"

namespace drypod::tile {

// A tensor in DRAM. It stays in the host's memory, page after page, and only seems to be spread
// over the banks. Thread-safe, but for the bytes.
class DramTensor {
 public:
  // Some bytes of one bank, from the tensor's address on. They may take in padding and later pages.
  struct Span {
    uint32_t bank = 0;
    int64_t offset = 0;
    int64_t bytes = 0;
  };

  // `plan`, `bytes` and `witness` outlive it.
  DramTensor(const Tensor& plan, std::span<std::byte> bytes, uint32_t banks, bool is_writable,
             Witness& witness)
      : plan_(plan), bytes_(bytes), banks_(banks), is_writable_(is_writable), witness_(witness) {}

  const Tensor& plan() const { return plan_; }
  // Throws Fault unless the span is part of the tensor, and may be used so.
  void check(Span span, bool writes) const;
  void record(Span span, const Access& access, const Clock& clock);

  // Padding reads as zeros, and keeps nothing.
  void read(Span span, std::byte* to) const;
  void write(Span span, const std::byte* from) const;

 private:
  // Calls `visit(offset in the tensor, offset in the span, bytes)` for each page's part.
  template <typename Visit>
  void for_each_piece(Span span, const Visit& visit) const;

  const Tensor& plan_;
  std::span<std::byte> bytes_;
  uint32_t banks_;
  bool is_writable_;
  Witness& witness_;

  std::mutex mutex_;
  Shadow shadow_;
};

}  // namespace drypod::tile
