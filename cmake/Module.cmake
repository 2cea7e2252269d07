# Compiler settings that every target shares, and the function that declares a module.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)

# The hardware never fuses a multiply with an add, so neither may the compiler.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off
                    -ffunction-sections -fdata-sections)

# Protobuf's headers lay out a map otherwise if they see TSan, and its library was built without.
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=thread")
  add_compile_options(-U__SANITIZE_THREAD__ -D_GLIBCXX_TSAN=1)
endif()

# The other layers are then compiled as in a release, so ccache has them already.
set(DRYPOD_RUNTIME_FLAGS "" CACHE STRING "More flags for the scheduler, the transports and their tests")

option(DRYPOD_PRECOMPILE_HEADERS "Build faster, at the cost of missing a missing include" OFF)
if(DRYPOD_PRECOMPILE_HEADERS)
  file(CONFIGURE OUTPUT empty.cc CONTENT "")
  add_library(drypod_precompiled OBJECT ${PROJECT_BINARY_DIR}/empty.cc)
  target_link_libraries(drypod_precompiled PRIVATE Threads::Threads fmt::fmt)
  target_precompile_headers(drypod_precompiled PRIVATE
    <algorithm> <chrono> <condition_variable> <deque> <filesystem> <functional> <list> <map>
    <memory> <mutex> <optional> <random> <set> <span> <string> <thread> <unordered_map> <variant>
    <vector> <fmt/format.h>)
endif()

# drypod_module(FOLDER [NAME name] [USES folder...] [LINKS library...] [FILES file...])
#
# Declares a static library for the sources and headers directly in FOLDER, or for FILES. All paths
# are from the project's root. The target of core/base is drypod_core_base; NAME stands in for
# FOLDER, here and in other modules' USES.
#
# A module's include path holds links, under drypod/, to its own headers and to those of the modules
# that it uses. So an include that points up a layer, or sideways, does not compile.
function(drypod_module folder)
  cmake_parse_arguments(PARSE_ARGV 1 module "" NAME "USES;LINKS;FILES")
  if(NOT module_NAME)
    set(module_NAME ${folder})
  endif()
  string(REPLACE / _ target drypod_${module_NAME})
  if(NOT module_FILES)
    file(GLOB module_FILES CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
         ${PROJECT_SOURCE_DIR}/${folder}/*.cc ${PROJECT_SOURCE_DIR}/${folder}/*.h)
  endif()
  add_library(${target} STATIC)
  set_property(GLOBAL APPEND PROPERTY DRYPOD_MODULES ${target})

  set(include_root ${PROJECT_BINARY_DIR}/include/${target})
  file(REMOVE_RECURSE ${include_root})
  foreach(file ${module_FILES})
    if(file MATCHES "\\.h$")
      cmake_path(GET file PARENT_PATH parent)
      file(MAKE_DIRECTORY ${include_root}/drypod/${parent})
      file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${file} ${include_root}/drypod/${file} SYMBOLIC)
    else()
      target_sources(${target} PRIVATE ${PROJECT_SOURCE_DIR}/${file})
    endif()
  endforeach()
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${include_root}>)

  list(TRANSFORM module_USES REPLACE / _)
  list(TRANSFORM module_USES PREPEND drypod_)
  target_link_libraries(${target} PUBLIC ${module_USES} Threads::Threads fmt::fmt
                                  PRIVATE ${module_LINKS})
  if(DRYPOD_PRECOMPILE_HEADERS)
    target_precompile_headers(${target} REUSE_FROM drypod_precompiled)
  endif()
endfunction()
