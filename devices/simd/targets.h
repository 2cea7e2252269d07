#pragma once

// The Highway targets that are left out. Include this before any Highway header. SSSE3 would only
// lengthen the build, and the kernels need the vector width at compile time, which SVE and RVV
// hide.
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
