cmake_minimum_required(VERSION 3.25)
set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build")
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG" CACHE STRING "The flags that drypod is tested with")
project(drypod VERSION 0.1.0 LANGUAGES C CXX)

option(DRYPOD_BUILD_TESTS "Build the C++ tests and benchmarks" ON)
find_package(MPI QUIET COMPONENTS C)
option(DRYPOD_WITH_MPI "Build the OpenMPI transport; by default, if it is installed" ${MPI_FOUND})
if(NOT DRYPOD_WITH_MPI)
  message(STATUS "Building without MPI")
endif()

option(DRYPOD_MANYLINUX "Build the wheel of `./dev wheel`, which runs on older systems too" OFF)

include(GNUInstallDirs)
include(cmake/Module.cmake)

add_subdirectory(core)
add_subdirectory(transport)
add_subdirectory(devices)
add_subdirectory(scheduler)
add_subdirectory(launcher)
include(cmake/Install.cmake)
include(cmake/Manylinux.cmake)

if(DRYPOD_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
