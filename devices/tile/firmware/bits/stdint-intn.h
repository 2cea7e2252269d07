#pragma once

// These take the place of the C library's. Tenstorrent's compiler makes int32_t a long, and kernels
// count on that in overloads and templates.
using int8_t = signed char;
using int16_t = short;
using int32_t = long;
using int64_t = long long;
