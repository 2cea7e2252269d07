cmake_minimum_required(VERSION 3.25)
project(drypod VERSION 0.1.0 LANGUAGES C CXX)

option(DRYPOD_BUILD_TESTS "Build the C++ tests and benchmarks" ON)
option(DRYPOD_WITH_MPI "Build the OpenMPI transport" ON)

include(cmake/Layer.cmake)

add_subdirectory(core)
add_subdirectory(transport)
add_subdirectory(devices)
add_subdirectory(scheduler)
add_subdirectory(launcher)

if(DRYPOD_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
