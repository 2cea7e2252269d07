#pragma once

// A header of newlib, which is the C library of Tenstorrent's compiler.
#include <stdint.h>
