#include "drypod/launcher/frontends/xla/dot.h"

#include <xla/ffi/api/ffi.h>

#include <algorithm>

#include "drypod/core/base/share_work.h"
#include "drypod/devices/simd/blocked_matmul.h"
#include "drypod/launcher/job/cores.h"

namespace drypod::launcher {
namespace {

namespace ffi = xla::ffi;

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
  const simd::BlockedMatmul product(sizes[0], shape, operand_of(lhs, lhs_contracts_last),
                                    operand_of(rhs, rhs_contracts_last),
                                    static_cast<std::byte*>(out->untyped_data()));
  const int64_t worth = sizes[0] * shape.m * shape.n * shape.k / kLeastProductsToShare;
  share_work(
      product.tiles(), std::min<int64_t>(cores, worth) - 1,
      [&](std::function<void()> task) { pool.Schedule(std::move(task)); },
      [&](int64_t tile) { product.compute(tile); });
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
