find_package(hwy 1.0.3 REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(OpenBLAS REQUIRED openblas)
find_library(OpenBLAS_ARCHIVE libopenblas.a HINTS ${OpenBLAS_LIBRARY_DIRS} REQUIRED)

# OpenBLAS picks its kernels and starts its threads as it loads, and only the environment can steer
# that. So we link a private copy that asks matmul.cc instead, and leave NumPy's settings alone.
add_custom_command(
  OUTPUT openblas.o
  COMMAND ${CMAKE_LINKER} -r -d -u cblas_sgemm -o openblas.o ${OpenBLAS_ARCHIVE}
  COMMAND ${CMAKE_OBJCOPY} --keep-global-symbol=cblas_sgemm
          --redefine-sym getenv=drypod_openblas_setting openblas.o
  DEPENDS ${OpenBLAS_ARCHIVE})
add_library(drypod_openblas STATIC ${CMAKE_CURRENT_BINARY_DIR}/openblas.o)
set_target_properties(drypod_openblas PROPERTIES LINKER_LANGUAGE C)
target_include_directories(drypod_openblas SYSTEM INTERFACE ${OpenBLAS_INCLUDE_DIRS})
target_link_options(drypod_openblas INTERFACE LINKER:--exclude-libs=libdrypod_openblas.a)

drypod_module(devices/simd USES core/tensor LINKS drypod_openblas hwy::hwy)
# Highway includes each source again, by name, for each instruction set.
target_include_directories(drypod_devices_simd PRIVATE .)
# x86 processors without AVX2 are too rare to lengthen every build for, and run the scalar code. The
# kernels need the vector width at compile time, which SVE and RVV hide.
target_compile_definitions(drypod_devices_simd PRIVATE
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV)")
