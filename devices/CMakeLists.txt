drypod_layer(devices USES core)
set_target_properties(drypod_devices PROPERTIES LINKER_LANGUAGE CXX)

add_subdirectory(simd)
