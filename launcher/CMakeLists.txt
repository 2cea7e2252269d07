find_package(CLI11 REQUIRED)

drypod_module(launcher/job USES core/findings/html core/program scheduler/profile transport
              LINKS ${CMAKE_DL_LIBS})
drypod_module(launcher/frontends/programs USES launcher/job scheduler/plan)
drypod_module(launcher/frontends/ttnn USES devices/tile/compiler launcher/job)
drypod_module(launcher/cli USES launcher/frontends/programs LINKS CLI11::CLI11)
set_source_files_properties(cli/command_line.cc job/finding_files.cc PROPERTIES
                            COMPILE_DEFINITIONS DRYPOD_VERSION="${PROJECT_VERSION}")

# The library exports only its C interface, so its MLIR cannot clash with jaxlib's.
add_library(drypod_library SHARED c_api/drypod.cc c_api/ttsim.cc)
target_link_libraries(drypod_library PRIVATE drypod_launcher_cli drypod_launcher_frontends_ttnn)
target_link_options(drypod_library PRIVATE LINKER:--gc-sections LINKER:--exclude-libs,ALL
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/c_api/exports.map)

# Newer releases of XLA accept a handler that was built with older headers, but not the reverse.
set(DRYPOD_XLA_INCLUDE_DIR "" CACHE PATH
    "The include folder of the oldest supported jaxlib; without it, JAX cannot use the library")
if(SKBUILD)
  find_package(Python REQUIRED COMPONENTS Interpreter)
endif()
# ttnn's Python is too old for JAX.
if(SKBUILD AND NOT DRYPOD_XLA_INCLUDE_DIR AND Python_VERSION VERSION_GREATER_EQUAL 3.11)
  execute_process(COMMAND ${Python_EXECUTABLE} -c "import jaxlib; print(*jaxlib.__path__, end='')"
                  OUTPUT_VARIABLE jaxlib_dir COMMAND_ERROR_IS_FATAL ANY)
  set(DRYPOD_XLA_INCLUDE_DIR ${jaxlib_dir}/include)
endif()
if(DRYPOD_XLA_INCLUDE_DIR)
  drypod_module(launcher/frontends/xla USES launcher/job)
  target_include_directories(drypod_launcher_frontends_xla SYSTEM PRIVATE ${DRYPOD_XLA_INCLUDE_DIR})
  target_compile_definitions(drypod_library PRIVATE DRYPOD_WITH_XLA)
  target_link_libraries(drypod_library PRIVATE drypod_launcher_frontends_xla)
endif()

add_executable(drypod_program main.cc)
target_link_libraries(drypod_program PRIVATE drypod_library)

set_target_properties(drypod_library drypod_program PROPERTIES
                      OUTPUT_NAME drypod
                      BUILD_RPATH_USE_ORIGIN ON
                      INSTALL_RPATH $ORIGIN
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
