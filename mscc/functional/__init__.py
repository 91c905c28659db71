"""The transforms that users apply to functions: derivatives, vmap and recomputation. Each drives `mscc.transforms`."""
