"""Holds the schedules of the CUDA target."""
