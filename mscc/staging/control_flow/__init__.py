"""This package stages run-time branches, loops, recursion and cleanups. It knows nothing of syntax trees."""
