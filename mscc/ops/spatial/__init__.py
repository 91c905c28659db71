"""Operators over the spatial axes of signals, images and volumes."""
