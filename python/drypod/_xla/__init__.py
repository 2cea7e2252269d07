"""A model of a TPU's compiler, which works on the text of HLO modules and needs no JAX.

`graph` reads a partitioned module. `rewrites`, `transfers`, `fusion`, `work` and `liveness` decide
what the compiler would, and `model` sums that up as the message of core/proto/module.proto.
`slices` cuts out the parts of a module that are worth computing when large arrays have no values.
"""
