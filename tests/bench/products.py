"""Times float32 products outside kernels, which the `tpu` backend rounds, beside plain XLA:CPU.

drypod run --pod v5p:1 products.py
"""

import statistics
import time

import jax
import jax.numpy as jnp
import numpy as np

TURNS = 15
CASES = {
    "matmul 512": (jnp.matmul, (512, 512), (512, 512)),
    "matmul 2048": (jnp.matmul, (2048, 2048), (2048, 2048)),
    "matmul 16 x 4096 x 4096": (jnp.matmul, (16, 4096), (4096, 4096)),
    "attention scores": (jnp.matmul, (16, 512, 128), (16, 128, 512)),
    "convolution 3 x 3": (
        lambda x, w: jax.lax.conv(x, w, (1, 1), "SAME"),
        (8, 64, 56, 56),
        (64, 64, 3, 3),
    ),
}


def main() -> None:
    """The two backends alternate, and a figure is the median of the turns."""
    rng = np.random.default_rng(0)
    print(f"{'ms':26}{'tpu':>9}{'cpu':>9}{'ratio':>7}")
    for name, (product, *shapes) in CASES.items():
        arrays = [rng.normal(size=shape).astype(np.float32) for shape in shapes]
        step = jax.jit(product)
        operands = {on: jax.device_put(arrays, jax.devices(on)[0]) for on in ("tpu", "cpu")}
        samples: dict[str, list[float]] = {on: [] for on in operands}
        for _ in range(TURNS + 2):
            for on, given in operands.items():
                start = time.perf_counter()
                step(*given).block_until_ready()
                samples[on].append(1e3 * (time.perf_counter() - start))
        ours, plain = (statistics.median(times[2:]) for times in samples.values())
        print(f"{name:26}{ours:9.2f}{plain:9.2f}{ours / plain:7.2f}")


if __name__ == "__main__":
    main()
