"""Three steps of training for a stack of MLPs, whose weights are sharded over the whole pod.

drypod predict --pod v5e:16x16 examples/train_step.py
"""

import jax
import jax.numpy as jnp

LAYERS, WIDTH, HIDDEN, TOKENS_OF_CHIP = 64, 8192, 32768, 8192

mesh = jax.make_mesh((jax.device_count(),), ("chips",), (jax.sharding.AxisType.Auto,))
by_row = jax.NamedSharding(mesh, jax.P("chips"))
by_layers_row = jax.NamedSharding(mesh, jax.P(None, "chips"))
Weights = tuple[jax.Array, jax.Array]


@jax.jit(out_shardings=by_layers_row)
def initial_weights() -> Weights:
    up, down = jax.random.split(jax.random.key(0))
    return (
        jax.random.normal(up, (LAYERS, WIDTH, HIDDEN)) / WIDTH,
        jax.random.normal(down, (LAYERS, HIDDEN, WIDTH)) / HIDDEN,
    )


@jax.checkpoint
def layer(x: jax.Array, weights: Weights) -> tuple[jax.Array, None]:
    up, down = (matrix.astype(x.dtype) for matrix in weights)
    with jax.named_scope("up"):
        hidden = jax.nn.gelu(jax.lax.with_sharding_constraint(x @ up, by_row))
    with jax.named_scope("down"):
        return x + jax.lax.with_sharding_constraint(hidden @ down, by_row), None


def loss(weights: Weights, x: jax.Array) -> jax.Array:
    return jnp.mean(jax.lax.scan(layer, x, weights)[0].astype(jnp.float32) ** 2)


@jax.jit(donate_argnums=0, out_shardings=by_layers_row)
def train(weights: Weights, x: jax.Array) -> Weights:
    return jax.tree.map(lambda w, slope: w - 1e-3 * slope, weights, jax.grad(loss)(weights, x))


weights = initial_weights()
batch = jnp.ones((TOKENS_OF_CHIP * mesh.size, WIDTH), jnp.bfloat16, device=by_row)
for _ in range(3):
    weights = train(weights, batch)
