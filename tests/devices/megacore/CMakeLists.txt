add_library(drypod_testing_kernels INTERFACE)
target_include_directories(drypod_testing_kernels INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(drypod_testing_kernels
                           INTERFACE DRYPOD_VERSIONS_DIR="${CMAKE_CURRENT_SOURCE_DIR}/versions")

drypod_test(megacore_test USES drypod_devices drypod_testing_kernels SOURCES device_test.cc)
