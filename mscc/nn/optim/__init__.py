"""Optimizers. `mscc.nn` offers their names."""
