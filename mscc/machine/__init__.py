"""What the passes and the kernel graph know of a processor: its description, the cost model, and a solver."""
