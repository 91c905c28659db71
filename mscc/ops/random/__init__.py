"""Random number generators, and sampling from distributions."""
