"""The jit cache: `@jit`, its compiled variants, their guards, and the fast path of a repeated call."""
