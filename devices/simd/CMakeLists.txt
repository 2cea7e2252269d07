target_sources(drypod_devices PRIVATE kernels.h matmul.h)
