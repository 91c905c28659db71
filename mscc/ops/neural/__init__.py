"""The layers of neural networks that have no spatial window."""
