#include "drypod/devices/tile/machine/coprocessor_port.h"

#include <fmt/format.h>

#include <utility>

#include "drypod/devices/tile/hardware/metalium.h"

namespace drypod::tile {
namespace {

using tensix::DataFormat;
using Work = Issuer::Work;

// The instructions in the work that the timing model prices as one tile's.
constexpr uint32_t kProductsInTile = 16;
constexpr uint32_t kElementwiseInTile = 8;
constexpr uint32_t kVectorInTile = 256;

// Kernels pass data off as another format of its size, to move it or to work on its bits.
bool can_stand_for(DataFormat used, DataFormat held) {
  return element_bits(used) == element_bits(held) && is_block(used) == is_block(held);
}

}  // namespace

CoprocessorPort::CoprocessorPort(const Geometry& geometry, const CorePlan& plan, L1& l1,
                                 StreamRegisters& streams, Handoffs& handoffs)
    : plan_(plan),
      l1_(l1),
      streams_(streams),
      handoffs_(handoffs),
      coprocessor_(is_wormhole(geometry) ? tensix::kWormhole : tensix::kBlackhole, *this) {
  formats_.fill(abi::kNoFormat);
}

void CoprocessorPort::declare_format(uint32_t buffer, uint32_t format) {
  formats_[buffer % formats_.size()] = format;
}

std::byte* CoprocessorPort::touch(uint32_t address, uint32_t bytes, Access::Kind kind,
                                  DataFormat format) {
  if (uint64_t{address} + bytes > l1_.bytes().size()) {
    l1_.check(address, bytes, kind == Access::Kind::kPack, issuer_->where());
  }
  std::byte* const place = l1_.bytes().data() + address;
  if (!issuer_->tracks_order) return place;
  for (uint32_t i = 0; i < range_count_; ++i) {
    Range& range = ranges_[i];
    if (range.end == address && range.site == issuer_->site && range.kind == kind) {
      range.end += bytes;
      return place;
    }
  }
  if (range_count_ == ranges_.size()) flush_work();
  if (range_count_ == 0) check_format(address, kind, format);
  ranges_[range_count_++] = {address, address + bytes, issuer_->site, kind};
  has_work_ = true;
  return place;
}

CoprocessorPort::Bytes CoprocessorPort::read(uint32_t address, uint32_t bytes, DataFormat format) {
  return {touch(address, bytes, Access::Kind::kUnpack, format),
          l1_.written().has_none(address, bytes)};
}

std::byte* CoprocessorPort::write(uint32_t address, uint32_t bytes, DataFormat format,
                                  bool is_undefined) {
  std::byte* const place = touch(address, bytes, Access::Kind::kPack, format);
  if (is_undefined) {
    l1_.written().remove(address, bytes);
  } else {
    l1_.written().add(address, bytes);
  }
  return place;
}

void CoprocessorPort::check_format(uint32_t address, Access::Kind kind, DataFormat format) const {
  const Image::CircularBuffer* wrong = nullptr;
  for (const Image::CircularBuffer* buffer : plan_.buffers) {
    if (address - buffer->address() >= buffer->pages() * buffer->page_bytes()) continue;
    const uint32_t held = formats_[buffer->index()];
    if (held == abi::kNoFormat || can_stand_for(format, static_cast<DataFormat>(held % 16))) return;
    wrong = buffer;
  }
  if (wrong == nullptr) return;
  const bool packs = kind == Access::Kind::kPack;
  issuer_->report(
      {FindingKind::kBrokenPromise,
       fmt::format("circular buffer {} holds {}, and the {} is set for {}", wrong->index(),
                   name_of(static_cast<Format>(formats_[wrong->index()])),
                   packs ? "packer" : "unpacker", name_of(static_cast<Format>(format))),
       packs ? "packs to it" : "unpacks from it",
       packs ? "call pack_reconfig_data_format first" : "call reconfig_data_format first"});
}

void CoprocessorPort::flush_work() {
  has_work_ = false;
  for (const Range& range : std::span(ranges_).first(std::exchange(range_count_, 0))) {
    const uint32_t bytes = range.end - range.begin;
    Access access = issuer_->access(range.kind);
    access.site = range.site;
    l1_.check(range.begin, bytes, access.writes(), {issuer_->who, range.site});
    issuer_->report_access(range.begin, bytes, access.writes(), range.site);
    l1_.record(range.begin, bytes, access, issuer_->clock);
  }
}

void CoprocessorPort::report_usage() {
  if (issuer_->probes.empty()) return;
  tensix::Usage& usage = coprocessor_.thread(issuer_->who.processor - abi::kUnpack).usage;
  while (usage.first_phases >= kProductsInTile) {
    const uint32_t phases = (usage.products + usage.first_phases / 2) / usage.first_phases;
    issuer_->work({Work::Kind::kMatmul, 0, static_cast<int>(phases)});
    usage.first_phases -= kProductsInTile;
    usage.products -= std::min(usage.products, phases * kProductsInTile);
  }
  for (; usage.elementwise >= kElementwiseInTile; usage.elementwise -= kElementwiseInTile) {
    issuer_->work({Work::Kind::kElementwise});
  }
  for (; usage.vector >= kVectorInTile; usage.vector -= kVectorInTile) {
    issuer_->work({Work::Kind::kSpecialFunction});
  }
  if (usage.bytes != 0) issuer_->work({Work::Kind::kPack, std::exchange(usage.bytes, 0)});
}

void CoprocessorPort::store(uint32_t address, uint32_t value) {
  if (!StreamRegisters::holds(address)) throw tensix::Unsupported{"a store to that register"};
  flush();
  report_usage();
  streams_.store(*issuer_, address, value);
}

void CoprocessorPort::signal(uint32_t event) {
  flush();
  report_usage();
  handoffs_.signal(*issuer_, event);
}

void CoprocessorPort::await(uint32_t event, uint32_t spare) {
  flush();
  handoffs_.await(*issuer_, event, spare);
}

void CoprocessorPort::miss_constant() {
  issuer_->report({FindingKind::kBrokenPromise,
                   "the vector unit uses a constant that this kernel has not set", "reads it",
                   "call the operation's init first, as exp_tile_init for exp_tile"});
}

}  // namespace drypod::tile
