find_package(hwy 1.0.3 REQUIRED)

drypod_module(devices/simd USES core/tensor LINKS hwy::hwy)
# Highway includes each source again, by name, for each instruction set.
target_include_directories(drypod_devices_simd PRIVATE .)
# x86 processors without AVX2 are too rare to lengthen every build for, and run the scalar code. The
# kernels need the vector width at compile time, which SVE and RVV hide.
target_compile_definitions(drypod_devices_simd PRIVATE
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV)")

# Otherwise a short loop may straddle a cache line, and its speed changes with unrelated code.
target_compile_options(drypod_devices_simd PRIVATE -falign-loops=64)
