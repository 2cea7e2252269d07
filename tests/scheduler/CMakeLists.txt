drypod_test(scheduler_test USES drypod_scheduler drypod_testing_kernels
            SOURCES cluster_test.cc parts_test.cc)
