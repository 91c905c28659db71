"""Users apply these transforms to functions: derivatives, vmap and recomputation. Each drives `mscc.transforms`."""
