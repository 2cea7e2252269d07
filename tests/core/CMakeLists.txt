drypod_test(core_test USES drypod_core_program
            SOURCES core_test.cc messages_test.cc placement_test.cc process_test.cc program_test.cc)
