#include "drypod/devices/tile/machine/dram.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

namespace drypod::tile {
namespace {

// Kernels round both ends of a read to the alignment, and may add one more unit.
constexpr int64_t kMostExcessBytes = 128;

}  // namespace

template <typename Visit>
void DramTensor::for_each_piece(Span span, const Visit& visit) const {
  for (int64_t done = 0; done < span.bytes;) {
    const int64_t page = (span.offset + done) / plan_.page_stride() * banks_ + span.bank;
    const int64_t within = (span.offset + done) % plan_.page_stride();
    const int64_t offset = page * plan_.page_bytes() + within;
    const int64_t bytes =
        std::min({span.bytes - done, plan_.page_bytes() - within, std::ssize(bytes_) - offset});
    if (bytes > 0) visit(offset, done, bytes);
    done += plan_.page_stride() - within;
  }
}

void DramTensor::check(Span span, bool writes) const {
  const int64_t last = span.offset + std::max<int64_t>(span.bytes, 1) - 1;
  const int64_t page = last / plan_.page_stride() * banks_ + span.bank;
  const auto action = [&] {
    return fmt::format("{} {} bytes of '{}', up to page {} of its {}", writes ? "writes" : "reads",
                       span.bytes, plan_.name(), page, plan_.pages());
  };
  if (page >= plan_.pages()) {
    throw Fault{FindingKind::kOutOfBounds,
                fmt::format("a transfer runs past the end of '{}'", plan_.name()), action(),
                fmt::format("its pages are {} bytes", plan_.page_bytes())};
  }
  if (writes && !is_writable_) {
    throw Fault{FindingKind::kOutOfBounds,
                fmt::format("a transfer overwrites the operand '{}'", plan_.name()), action(),
                "to work in place, alias the operand with a result"};
  }
}

void DramTensor::record(Span span, Access access, const VectorClock& clock) {
  if (!is_writable_) return;
  std::vector<ShadowMemory::Conflict> conflicts;
  {
    const std::scoped_lock lock(mutex_);
    for_each_piece(span, [&](int64_t offset, int64_t /*done*/, int64_t bytes) {
      if (is_all_of_dram() && !access.writes()) {
        access.excess = offset + std::max<int64_t>(1, bytes - kMostExcessBytes);
      }
      shadow_.record(offset, offset + bytes, access, clock, conflicts);
    });
  }
  for (const ShadowMemory::Conflict& conflict : conflicts) {
    const auto name_place = [&] {
      const int64_t page = conflict.offset / plan_.page_bytes();
      const int64_t within = conflict.offset % plan_.page_bytes();
      return is_all_of_dram() ? fmt::format("address {:#x} of DRAM bank {}", within, page)
                              : fmt::format("page {} of '{}'", page, plan_.name());
    };
    const bool is_excess = conflict.offset >= std::min(access.excess, conflict.earlier.excess);
    if (is_excess && access.is_shipped && conflict.earlier.is_shipped) continue;
    findings_.report_race(conflict.earlier, access, name_place,
                          is_excess ? "no harm is done if the read was only rounded up" : "");
  }
}

void DramTensor::read(Span span, std::byte* to) const {
  int64_t filled = 0;
  for_each_piece(span, [&](int64_t offset, int64_t done, int64_t bytes) {
    std::fill(to + filled, to + done, std::byte{});
    std::memcpy(to + done, bytes_.data() + offset, bytes);
    filled = done + bytes;
  });
  std::fill(to + filled, to + span.bytes, std::byte{});
}

void DramTensor::write(Span span, const std::byte* from) const {
  for_each_piece(span, [&](int64_t offset, int64_t done, int64_t bytes) {
    std::memcpy(bytes_.data() + offset, from + done, bytes);
  });
}

}  // namespace drypod::tile
