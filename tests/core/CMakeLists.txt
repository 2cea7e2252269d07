drypod_test(core_test USES drypod_core_cache drypod_core_program
            SOURCES cache_test.cc core_test.cc messages_test.cc placement_test.cc process_test.cc
                    program_test.cc)
