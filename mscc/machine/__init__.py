"""What the passes and the kernel graph know of a processor: its description, and the cost model."""
