find_package(GTest REQUIRED)

# drypod_test(NAME USES target... SOURCES file...) declares a GoogleTest program and its CTest.
function(drypod_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "" "USES;SOURCES")
  add_executable(${name} ${test_SOURCES})
  target_link_libraries(${name} PRIVATE ${test_USES} GTest::gmock GTest::gtest_main)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600)
endfunction()

add_subdirectory(core)
add_subdirectory(transport)
add_subdirectory(devices/checks)
add_subdirectory(devices/megacore)
add_subdirectory(devices/memory)
add_subdirectory(devices/simd)
add_subdirectory(scheduler)
