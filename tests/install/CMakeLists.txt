add_test(NAME installed_package_test
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/package.sh ${PROJECT_BINARY_DIR}
                 -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER} -DCMAKE_CXX_FLAGS=${CMAKE_CXX_FLAGS})
set_tests_properties(installed_package_test PROPERTIES TIMEOUT 600)

# This gives the linter the example's flags.
add_executable(sum_rows EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/examples/embedding/sum_rows.cc)
target_link_libraries(sum_rows PRIVATE drypod)
