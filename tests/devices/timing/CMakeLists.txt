drypod_test(timing_test USES drypod_devices_timing SOURCES model_test.cc parts_test.cc)
