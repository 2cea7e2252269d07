#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "drypod/devices/tile/hardware/metalium.h"

// What the stand-in compiler gives ttnn in place of code.
namespace drypod::tile {

// An ELF file that TT-Metalium's loader accepts, whose code is the stub.
std::string executable_with(const KernelStub& stub);
bool holds_stub(std::string_view file);

// Takes the compiler's arguments for a kernel of an Ethernet core, and reads the file of named
// arguments that is beside the working folder. Throws InputError unless it is the fabric's router.
KernelStub::Router describe_router(const std::vector<std::string>& arguments);

}  // namespace drypod::tile
