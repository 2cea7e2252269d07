#pragma once

#include "ckernel.h"
#include "ckernel_sfpu_recip.h"
#include "cmath_common.h"
#include "sfpu/ckernel_sfpu_converter.h"
#include "sfpu/ckernel_sfpu_polyval.h"

// It gives a lambda an attribute in a place where only GCC takes one.
#define __attribute__(list)
#include_next "ckernel_sfpu_polygamma.h"
#undef __attribute__
