"""The jit cache holds `@jit`, its compiled variants, their guards, and the fast path of a repeated call."""
