drypod_test(tile_test USES drypod_devices_tile SOURCES device_test.cc order_test.cc riscv_test.cc)
