drypod_test(kill_test USES drypod SOURCES kill_test.cc)
add_dependencies(kill_test drypod_program)
target_compile_definitions(kill_test PRIVATE DRYPOD="$<TARGET_FILE:drypod_program>"
                                             PROGRAM="${CMAKE_CURRENT_SOURCE_DIR}/relay.txtpb")
