"""Decodes four steps with MaxText's engine, and saves their logits as logits.npy.

The arguments are MaxText's settings. Its own `decode` command does the same around a tokenizer, but
needs a version of JetStream that PyPI does not have.
"""

import pathlib
import sys

import jax
import jax.numpy as jnp
import numpy as np
from maxtext.configs import pyconfig
from maxtext.inference.maxengine import maxengine

# The engine returns this from jitted functions, and MaxText's stand-in for it is no pytree.
jax.tree_util.register_pytree_node(
    maxengine.engine_api.ResultTokens, lambda _: ((), None), lambda *_: None
)

base = pathlib.Path(pyconfig.__file__).with_name("base.yml")
config = pyconfig.initialize([sys.argv[0], str(base), *sys.argv[1:]])
engine = maxengine.MaxEngine(config)
key = jax.random.PRNGKey(0)
params = engine.load_params(key)

prompt = jnp.arange(config.max_prefill_predict_length)
prefix, _ = engine.prefill(params=params, padded_tokens=prompt, true_length=100, rng=key, slot=0)
state = engine.insert(prefix, engine.init_decode_state(key), slot=0)
logits = []
for token in range(4):
    # Random weights give near ties, so two runs that fed back their own tokens could part ways.
    state["tokens"] = jnp.full_like(state["tokens"], token)
    state, _ = engine.generate(params, state, rng=key)
    logits.append(np.array(state["logits"], np.float32))
np.save(pathlib.Path(config.base_output_directory) / "logits.npy", logits)
