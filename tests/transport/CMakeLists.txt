add_compile_options(${DRYPOD_RUNTIME_FLAGS})

drypod_test(transport_test USES drypod_transport
  SOURCES conformance_test.cc mpi_test.cc tcp_link_test.cc tcp_test.cc)
target_link_options(transport_test PRIVATE LINKER:--wrap=socket)
drypod_mpi_test(transport_mpi_test transport_test 3 Mpi/*)

if(DRYPOD_WITH_MPI)
  find_package(Boost 1.81 CONFIG REQUIRED)
  add_executable(transport_raw EXCLUDE_FROM_ALL ../bench/transport_raw.cc)
  target_compile_definitions(transport_raw PRIVATE OMPI_SKIP_MPICXX)
  target_link_libraries(transport_raw PRIVATE Boost::headers MPI::MPI_C Threads::Threads)
endif()
