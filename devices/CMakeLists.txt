add_subdirectory(simd)
drypod_module(devices/memory USES devices/simd)
drypod_module(devices/interface USES core/kernel devices/memory)
drypod_module(devices/history USES devices/interface)
drypod_module(devices/checks USES devices/history)
drypod_module(devices/layouts USES devices/interface)
drypod_module(devices/timing USES devices/interface)
add_subdirectory(megacore)
add_subdirectory(tile)
drypod_module(devices USES devices/layouts devices/megacore devices/tile)

# Their plain loops over masks are vectorised only at this level.
set_source_files_properties(memory/buffer.cc memory/masks.cc memory/poison.cc memory/taint.cc PROPERTIES
  COMPILE_OPTIONS -O3 SKIP_PRECOMPILE_HEADERS ON)
