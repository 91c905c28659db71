"""The schedules of the CUDA target."""
