# What `cmake --install` puts under a prefix. A wheel takes only the program and its library.

if(SKBUILD)
  install(TARGETS drypod_library drypod_program DESTINATION drypod/_native)
  return()
endif()

include(CMakePackageConfigHelpers)

# The program must lie beside its library, so `bin` gets a link to it.
set(home ${CMAKE_INSTALL_LIBDIR}/drypod)
install(TARGETS drypod_library drypod_program DESTINATION ${home})
file(RELATIVE_PATH program ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/drypod/drypod)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/package)
file(CREATE_LINK ${program} ${PROJECT_BINARY_DIR}/package/drypod SYMBOLIC)
install(FILES ${PROJECT_BINARY_DIR}/package/drypod TYPE BIN)

# The public headers are those that the docs name, and those that these include.
set(pending
    core/program/builder.h devices/factory.h scheduler/client.h scheduler/cluster.h
    scheduler/command_buffer.h scheduler/plan/plan.h scheduler/profile/profiler.h
    transport/local/factory.h transport/mpi/factory.h transport/tcp/factory.h)
set(headers "")
while(pending)
  list(POP_FRONT pending header)
  if(NOT header IN_LIST headers)
    list(APPEND headers ${header})
    cmake_path(GET header PARENT_PATH folder)
    install(FILES ${header} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/drypod/${folder})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
    file(STRINGS ${header} includes REGEX "^#include \"drypod/")
    list(TRANSFORM includes REPLACE "^#include \"drypod/(.*)\"$" "\\1")
    list(APPEND pending ${includes})
  endif()
endwhile()

get_property(modules GLOBAL PROPERTY DRYPOD_MODULES)
list(FILTER modules EXCLUDE REGEX ^drypod_launcher)
install(TARGETS drypod drypod_transport ${modules} EXPORT drypod
        ARCHIVE DESTINATION ${home} INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/drypod)
install(EXPORT drypod NAMESPACE drypod:: FILE drypod-targets.cmake DESTINATION ${package})
configure_file(cmake/drypod-config.cmake.in package/drypod-config.cmake @ONLY)
write_basic_package_version_file(package/drypod-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/package/drypod-config.cmake
              ${PROJECT_BINARY_DIR}/package/drypod-config-version.cmake DESTINATION ${package})
