add_compile_options(${DRYPOD_RUNTIME_FLAGS})

find_package(Boost 1.81 CONFIG REQUIRED)
find_package(OpenSSL 3 REQUIRED)

file(GLOB common_files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} common/* transport.h)
drypod_module(transport/common USES core/base FILES ${common_files})
drypod_module(transport/local USES transport/common)
drypod_module(transport/tcp USES transport/common LINKS Boost::headers OpenSSL::SSL)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_FLAGS MATCHES "sanitize=thread")
  # The sanitizer ignores Asio's fences, and g++ warns of each. The links do not rely on them.
  set_source_files_properties(tcp/tcp_transport.cc PROPERTIES COMPILE_OPTIONS -Wno-tsan)
endif()

if(DRYPOD_WITH_MPI)
  find_package(MPI REQUIRED COMPONENTS C)
  file(GLOB mpi_files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} mpi/*)
  list(REMOVE_ITEM mpi_files transport/mpi/unavailable.cc)
  drypod_module(transport/mpi USES transport/common LINKS ${CMAKE_DL_LIBS} FILES ${mpi_files})
  # OpenMPI is loaded at run time, so only the header of its C interface is used.
  target_include_directories(drypod_transport_mpi SYSTEM PRIVATE ${MPI_C_INCLUDE_DIRS})
  target_compile_definitions(drypod_transport_mpi
                             PRIVATE OMPI_SKIP_MPICXX DRYPOD_MULTIARCH="${CMAKE_LIBRARY_ARCHITECTURE}")
else()
  drypod_module(transport/mpi USES transport/common
                FILES transport/mpi/factory.h transport/mpi/launch.cc transport/mpi/launch.h
                      transport/mpi/unavailable.cc)
endif()

add_library(drypod_transport INTERFACE)
target_link_libraries(drypod_transport
                      INTERFACE drypod_transport_local drypod_transport_mpi drypod_transport_tcp)
