#pragma once

// The Highway targets that are left out. Include this before any Highway header. x86 processors
// without AVX2 are too rare to lengthen every build for, and run the scalar code. The kernels need
// the vector width at compile time, which SVE and RVV hide.
#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | HWY_SSE4 | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
