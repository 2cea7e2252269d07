#include "drypod/devices/simd/float_mode.h"

#ifdef __x86_64__
#include <pmmintrin.h>
#endif

namespace drypod::simd {
namespace {

#ifdef __x86_64__
constexpr unsigned kFlushing = _MM_MASK_MASK | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON;
unsigned get_mode() { return _mm_getcsr(); }
void set_mode(unsigned mode) { _mm_setcsr(mode); }
#elif defined(__aarch64__)
constexpr unsigned kFlushing = 1U << 24;
unsigned get_mode() { return __builtin_aarch64_get_fpcr(); }
void set_mode(unsigned mode) { __builtin_aarch64_set_fpcr(mode); }
#else
#error "drypod does not know how to flush subnormals on this CPU"
#endif

}  // namespace

FloatMode::FloatMode() : saved_(get_mode()) { set_mode(kFlushing); }

FloatMode::~FloatMode() { set_mode(saved_); }

}  // namespace drypod::simd
