"""Random scripts that exercise the Python around the tensors. Their oracle is the same script without `@jit`."""
