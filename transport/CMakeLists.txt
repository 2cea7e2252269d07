drypod_layer(transport USES core SOURCES transport.h)
set_target_properties(drypod_transport PROPERTIES LINKER_LANGUAGE CXX)
