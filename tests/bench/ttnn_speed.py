"""Times ttnn's ops beside OpenBLAS sgemm. Run it under `drypod run --pod wormhole:1`."""

import os
import statistics
import tempfile
import time
import timeit

import numpy as np
import ttnn

SIZE = 1024
TURNS = 15
# An empty cache of ttnn's, so that the first call of each op compiles its kernels.
CACHE = tempfile.TemporaryDirectory()
os.environ["TT_METAL_CACHE"] = CACHE.name


def seconds_of(call):
    return timeit.timeit(call, number=1)


def main():
    device = ttnn.open_device(device_id=0)

    def put(array):
        return ttnn.Tensor(array.ravel(), array.shape, ttnn.bfloat16, ttnn.TILE_LAYOUT, device)

    a, b = np.random.default_rng(0).standard_normal((2, SIZE, SIZE), np.float32)
    large, small = (put(a), put(b)), put(a[:64, :64])
    calls = {
        "add": lambda: ttnn.add(small, small),
        "exp": lambda: ttnn.exp(small),
        "softmax": lambda: ttnn.softmax(small),
        "layer_norm": lambda: ttnn.layer_norm(small),
        "matmul": lambda: ttnn.matmul(small, small),
    }
    for name, call in calls.items():
        first = seconds_of(call)
        later = statistics.median(seconds_of(call) for _ in range(TURNS))
        print(f"ttnn.{name} of 64x64: {first:.2f} s with compiling, then {later * 1e3:.1f} ms")

    ours, peers = [], []
    for _ in range(TURNS):
        ours.append(seconds_of(lambda: ttnn.matmul(*large)))
        peers.append(min(timeit.repeat(lambda: a @ b, number=1, repeat=3)))
        # OpenBLAS's threads spin for a while after their work.
        time.sleep(0.2)
    own, peer = statistics.median(ours), statistics.median(peers)
    print(
        f"ttnn.matmul of {SIZE} cubed: {own * 1e3:.1f} ms, "
        f"{own / peer:.2f} times sgemm's {peer * 1e3:.1f} ms"
    )
    ttnn.close_device(device)


if __name__ == "__main__":
    main()
