drypod_layer(devices USES core)

add_subdirectory(checks)
add_subdirectory(megacore)
add_subdirectory(memory)
add_subdirectory(simd)
