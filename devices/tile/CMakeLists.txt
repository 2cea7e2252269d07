# The folders hold:
#
# - api: the headers that kernels include. abi.h lists their calls into the emulator.
# - firmware: what ttnn's kernels are compiled with: their start-up code, and SFPI.
# - hardware: a chip's geometry, its data formats, and the C library's functions.
# - lowering, compiler: from a tile program to an image: memory layout and expressions; clang and
#   the cache.
# - builtins: the planner's kernels, as tile programs.
# - riscv: the RV32IM interpreter, and the detection of spin loops.
# - tensix: the coprocessor, by instruction, for ttnn's kernels.
# - order: vector clocks and shadow memory, for the race check.
# - machine: one run: cores, circular buffers, the NoC, the fabric and the compute units.

# The emulator shares two headers with the kernels that it runs.
file(GLOB hardware_files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} hardware/*)
drypod_module(devices/tile/hardware USES core/pod FILES ${hardware_files}
              devices/tile/api/drypod/abi.h devices/tile/api/drypod/firmware_map.h)
drypod_module(devices/tile/riscv USES devices/tile/hardware)
drypod_module(devices/tile/order USES devices/tile/hardware)
drypod_module(devices/tile/tensix USES devices/simd devices/tile/hardware)
# Its loops over rows and lanes are written for the compiler to vectorise.
target_compile_options(drypod_devices_tile_tensix PRIVATE -O3)
drypod_module(devices/tile/machine
              USES devices/layouts devices/tile/order devices/tile/riscv devices/tile/tensix
                   devices/timing)
drypod_module(devices/tile/compiler USES core/cache core/kernel devices/tile/hardware)
drypod_module(devices/tile/lowering USES devices/interface devices/tile/compiler)
drypod_module(devices/tile/builtins USES devices/interface devices/tile/hardware)
drypod_module(devices/tile USES devices/tile/builtins devices/tile/lowering devices/tile/machine)

# The kernel headers and the built-in kernels are built in, as pairs of string literals.
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
set(literals "")
file(GLOB_RECURSE kernel_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
     api/* builtins/kernels/* firmware/*)
foreach(name ${kernel_files})
  file(READ ${name} text)
  string(APPEND literals "{\"${name}\", R\"file(${text})file\"},\n")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${name})
endforeach()
file(CONFIGURE OUTPUT ${generated}/kernel_files.inc CONTENT "@literals@" @ONLY)
target_include_directories(drypod_devices_tile_compiler PRIVATE ${generated})
