"""IR to IR optimizations. Each target lists those that suit it, and `manager.optimize` runs them."""
