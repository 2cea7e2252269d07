drypod_layer(core SOURCES element_type.cc payload.cc)
