"""The target for a microcontroller: scalar loops, weights in flash, and memory of a size that is known beforehand."""
