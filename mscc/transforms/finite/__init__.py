"""Implements `check_finite`: adds the checks that stop a program at its first NaN or infinity.

    y = log(x)              y = log(x)
                            cond(classify(y) <= 0) {} { fail("nan in the result of `log` ...") }

The scopes of the staged IR say which primitives make up one *operation*, a call of the library. Only what leaves an
operation is checked, so the library may use any value inside one. `docs/debugging.md` states the whole rule.
"""

from mscc.transforms.finite.checks import check_recorded, entry_with_checks, function_with_checks

__all__ = ["check_recorded", "entry_with_checks", "function_with_checks"]
