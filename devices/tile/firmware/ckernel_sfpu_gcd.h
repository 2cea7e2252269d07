#pragma once

#include_next "ckernel_sfpu_gcd.h"

// It is a template that is passed by its bare name, which only GCC takes.
#define calculate_sfpu_gcd calculate_sfpu_gcd<>
