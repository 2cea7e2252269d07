drypod_test(checks_test USES drypod_devices_checks
            SOURCES program.cc property_test.cc prover_test.cc rules_test.cc scaling_test.cc
                    schedule_search.cc)

find_package(benchmark REQUIRED)
add_executable(checks_bench EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/tests/bench/checks_bench.cc
                                             program.cc)
target_include_directories(checks_bench PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(checks_bench PRIVATE drypod_devices_checks benchmark::benchmark_main)
