"""A model of a TPU's compiler, which works on the text of HLO modules and needs no JAX.

`graph` reads a partitioned module. `rewrites`, `transfers`, `fusion`, `work` and `liveness` decide
what the compiler would, and `model` sums that up as the message of core/proto/module.proto.
`slices` cuts out the parts of a module that are worth computing when large arrays have no values.

Nothing comes from XLA:CPU's fusion, its order, or its widening of bf16. Arrays fill whole tiles and
products whole squares, and a product with a vector runs on the vector unit. Gathers, scatters and
sorts are not fused. Only what the program asks for with `jax.checkpoint` is rematerialised. HBM is
the most that is in use at once, in an order that frees memory early; updates, loops and donated
arguments reuse their buffers.
"""
