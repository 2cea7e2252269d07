#include "drypod/launcher/frontends/xla/dot.h"

#include <xla/ffi/api/ffi.h>

#include <algorithm>
#include <atomic>
#include <latch>
#include <memory>

#include "drypod/devices/simd/blocked_matmul.h"
#include "drypod/launcher/job/cores.h"

namespace drypod::launcher {
namespace {

namespace ffi = xla::ffi;

// The caller and its helpers take tiles until none is left. A helper may start after that.
struct SharedTiles {
  explicit SharedTiles(const simd::BlockedMatmul& product)
      : product(product), left(product.tiles()) {}

  void work() {
    for (int64_t tile = next++; tile < product.tiles(); tile = next++) {
      product.compute(tile);
      left.count_down();
    }
  }

  const simd::BlockedMatmul product;
  std::atomic<int64_t> next = 0;
  std::latch left;
};

simd::BlockedMatmul::Operand operand_of(const ffi::AnyBuffer& array, bool contracts_last) {
  ElementType type = ElementType::kF32;
  if (array.element_type() == ffi::BF16) type = ElementType::kBF16;
  if (array.element_type() == ffi::S8) type = ElementType::kI8;
  return {static_cast<const std::byte*>(array.untyped_data()), type, contracts_last};
}

ffi::Error dot(ffi::ThreadPool pool, ffi::AnyBuffer lhs, ffi::AnyBuffer rhs,
               ffi::Result<ffi::AnyBuffer> out, bool lhs_contracts_last, bool rhs_contracts_last) {
  constexpr int64_t kLeastProductsToShare = 1 << 21;
  static const int cores = allowed_cores();
  const auto sizes = out->dimensions();
  const simd::MatmulShape shape{sizes[1], sizes[2], lhs.dimensions()[lhs_contracts_last ? 2 : 1]};
  const auto tiles = std::make_shared<SharedTiles>(simd::BlockedMatmul(
      sizes[0], shape, operand_of(lhs, lhs_contracts_last), operand_of(rhs, rhs_contracts_last),
      static_cast<std::byte*>(out->untyped_data())));
  const int64_t worth = sizes[0] * shape.m * shape.n * shape.k / kLeastProductsToShare;
  const auto threads = std::min<int64_t>({cores, tiles->product.tiles(), worth});
  for (int64_t i = 1; i < threads; ++i) pool.Schedule([tiles] { tiles->work(); });
  tiles->work();
  tiles->left.wait();
  return ffi::Error::Success();
}

XLA_FFI_DEFINE_HANDLER(kDot, dot,
                       ffi::Ffi::Bind()
                           .Ctx<ffi::ThreadPool>()
                           .Arg<ffi::AnyBuffer>()
                           .Arg<ffi::AnyBuffer>()
                           .Ret<ffi::AnyBuffer>()
                           .Attr<bool>("lhs_contracts_last")
                           .Attr<bool>("rhs_contracts_last"));

}  // namespace

void* dot_handler() { return reinterpret_cast<void*>(kDot); }

}  // namespace drypod::launcher
