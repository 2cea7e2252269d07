find_package(hwy 1.0.3 REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(OpenBLAS REQUIRED IMPORTED_TARGET GLOBAL openblas)

target_sources(drypod_devices PRIVATE
  convert.cc
  lanes.cc
  matmul.cc
  reduce.cc
  scalar_lanes.cc
  small_floats.cc
  tiled_matmul.cc
  transcendental.cc
  transpose.cc)
target_link_libraries(drypod_devices PRIVATE hwy::hwy PkgConfig::OpenBLAS)
