add_compile_options(${DRYPOD_RUNTIME_FLAGS})

drypod_test(scheduler_test USES drypod drypod_testing_kernels
            SOURCES cluster_test.cc codec_test.cc conformance_test.cc journal_test.cc plan_test.cc
                    random_programs_test.cc strand_test.cc)

drypod_mpi_test(scheduler_mpi_test scheduler_test 2 */mpi_*)

add_executable(scheduler_bench EXCLUDE_FROM_ALL ../bench/scheduler_bench.cc)
target_include_directories(scheduler_bench PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(scheduler_bench PRIVATE drypod)
