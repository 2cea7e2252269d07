drypod_test(memory_test USES drypod_devices_memory SOURCES definedness_test.cc layout_test.cc)
