# What the wheel of `./dev wheel` needs to be passed on: older symbols, and others' licences.

# Every build declares this, which gives the linter its flags.
add_library(drypod_older_systems OBJECT EXCLUDE_FROM_ALL cmake/older_systems.cc)
if(NOT DRYPOD_MANYLINUX)
  return()
endif()

target_link_libraries(drypod_library PRIVATE drypod_older_systems)
target_link_libraries(drypod_bytecode_reader PRIVATE drypod_older_systems)

set(licences ${SKBUILD_METADATA_DIR}/licenses)

# The Debian packages whose code is compiled in, or whose libraries auditwheel copies in.
foreach(package libboost1.81-dev libcli11-dev libfmt-dev libhwy-dev libmlir-22-dev libopenmpi-dev
                libprotobuf-dev libspdlog-dev libssl-dev llvm-22-dev)
  file(REAL_PATH /usr/share/doc/${package}/copyright notice)
  install(FILES ${notice} DESTINATION ${licences} RENAME ${package}.txt)
  # For the text of a common licence, a notice only points to Debian's copy.
  file(READ ${notice} text)
  string(REGEX MATCHALL "/usr/share/common-licenses/[A-Za-z0-9.-]*[A-Za-z0-9]" cited "${text}")
  foreach(licence ${cited})
    cmake_path(GET licence FILENAME name)
    file(REAL_PATH ${licence} licence)
    install(FILES ${licence} DESTINATION ${licences}/common-licenses RENAME ${name})
  endforeach()
endforeach()

# XLA's headers come from jaxlib.
get_directory_property(headers DIRECTORY launcher DEFINITION DRYPOD_XLA_INCLUDE_DIR)
file(GLOB notice ${headers}/../../jaxlib-*.dist-info/licenses/LICENSE.txt)
if(NOT notice)
  message(FATAL_ERROR "The wheel needs jaxlib's headers and its licence. `./dev wheel` has both.")
endif()
install(FILES ${notice} DESTINATION ${licences} RENAME jaxlib.txt)
