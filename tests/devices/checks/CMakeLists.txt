drypod_test(checks_test USES drypod_devices
            SOURCES program.cc property_test.cc rules_test.cc scaling_test.cc schedule_search.cc)
