"""Linear algebra: contractions, diagonals, norms, factorizations and solvers."""
