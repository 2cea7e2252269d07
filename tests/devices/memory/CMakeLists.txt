drypod_test(memory_test USES drypod_devices SOURCES definedness_test.cc layout_test.cc)
