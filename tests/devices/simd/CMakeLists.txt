find_package(benchmark REQUIRED)
find_package(hwy REQUIRED)

drypod_test(simd_test USES drypod_devices_simd hwy::hwy SOURCES lanes_test.cc matmul_test.cc
            storage_test.cc)
# The tests run on each Highway target that the library has.
target_compile_definitions(simd_test PRIVATE
                           $<TARGET_PROPERTY:drypod_devices_simd,COMPILE_DEFINITIONS>)

add_executable(simd_bench EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/tests/bench/simd_bench.cc)
target_link_libraries(simd_bench PRIVATE drypod_devices_simd benchmark::benchmark_main)
