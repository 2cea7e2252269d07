#pragma once

// Comes before TT-Metalium's own main file for a kernel.

#ifdef COMPILE_FOR_TRISC
#include "ckernel_ops.h"
// Tenstorrent's assembler can put an instruction of the coprocessor among the processor's own.
#undef TTI_INSN
#define TTI_INSN(encoding) ::drypod::issue(encoding)
#endif
