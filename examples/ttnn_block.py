"""A transformer block in plain ttnn, on one chip or split over all of them.

drypod run --pod wormhole:1 examples/ttnn_block.py
drypod run --pod wormhole:8 --hosts 2 examples/ttnn_block.py
"""

import numpy as np
import torch
import ttnn

TOKENS, WIDTH, HEADS, HIDDEN = 64, 256, 8, 512
HEAD = WIDTH // HEADS

random = np.random.default_rng(0)
x = random.standard_normal((1, 1, TOKENS, WIDTH))
wq, wk, wv, wo = random.standard_normal((4, WIDTH, WIDTH)) / WIDTH**0.5
w_up = random.standard_normal((WIDTH, HIDDEN)) / WIDTH**0.5
w_down = random.standard_normal((HIDDEN, WIDTH)) / HIDDEN**0.5


def with_numpy() -> np.ndarray:
    def norm(a: np.ndarray) -> np.ndarray:
        return a / np.sqrt((a**2).mean(-1, keepdims=True))

    q, k, v = ((norm(x) @ w).reshape(TOKENS, HEADS, HEAD).swapaxes(0, 1) for w in (wq, wk, wv))
    weights = np.exp(q @ k.swapaxes(1, 2) / HEAD**0.5)
    heads = weights / weights.sum(-1, keepdims=True) @ v
    y = x + heads.swapaxes(0, 1).reshape(TOKENS, WIDTH) @ wo
    hidden = norm(y) @ w_up
    return y + hidden / (1 + np.exp(-hidden)) @ w_down


def with_ttnn(mesh: ttnn.MeshDevice) -> np.ndarray:
    """Each chip has some of the heads, and some of the hidden units."""
    chips = mesh.get_num_devices()

    def put(array: np.ndarray, split: int | None = None) -> ttnn.Tensor:
        copies = ttnn.ReplicateTensorToMesh(mesh)
        mapper = copies if split is None else ttnn.ShardTensorToMesh(mesh, split)
        values = torch.from_numpy(array).float()
        return ttnn.from_torch(
            values, ttnn.bfloat16, layout=ttnn.TILE_LAYOUT, device=mesh, mesh_mapper=mapper
        )

    def total(part: ttnn.Tensor) -> ttnn.Tensor:
        for axis, size in enumerate(mesh.shape):
            part = ttnn.all_reduce(part, cluster_axis=axis) if size > 1 else part
        return part

    def into_heads(a: ttnn.Tensor) -> ttnn.Tensor:
        return ttnn.permute(ttnn.reshape(a, (1, TOKENS, HEADS // chips, HEAD)), (0, 2, 1, 3))

    start = put(x)
    q, k, v = (into_heads(ttnn.rms_norm(start) @ put(w, 1)) for w in (wq, wk, wv))
    weights = ttnn.softmax(ttnn.matmul(q, k, transpose_b=True) * HEAD**-0.5, dim=-1)
    heads = ttnn.reshape(ttnn.permute(weights @ v, (0, 2, 1, 3)), (1, 1, TOKENS, WIDTH // chips))
    y = start + total(heads @ put(wo, 0))
    hidden = ttnn.silu(ttnn.rms_norm(y) @ put(w_up, 1))
    result = y + total(hidden @ put(w_down, 0))
    return ttnn.to_torch(ttnn.get_device_tensors(result)[-1]).float().numpy()


if ttnn.get_num_devices() > 1:
    ttnn.set_fabric_config(ttnn.FabricConfig.FABRIC_1D)
mesh = ttnn.open_mesh_device()
correlation = np.corrcoef(with_ttnn(mesh).ravel(), with_numpy().ravel())[0, 1]
print(f"on {mesh.get_num_devices()} chip(s), the correlation with NumPy is {correlation:.4f}")
ttnn.close_mesh_device(mesh)
assert correlation > 0.99
