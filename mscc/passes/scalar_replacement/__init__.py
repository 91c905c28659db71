"""Scalar replacement of aggregates: a tiny tensor becomes one scalar for each element, which can live in a register.

    k = stack([v[1], -sin(v[0])])         v_0, v_1 = v_0 + dt * v_1, v_1 + dt * -sin(v_0)
    v = v + dt * k

Indexing, stacking and transposing then cost nothing, and the zeros and ones of a Jacobian fold away. `unrolling` finds
each element's formula, `choice` decides where that beats vector code, and `replacement` rewrites the function.
"""

from mscc.passes.scalar_replacement.replacement import replace_by_scalars

__all__ = ["replace_by_scalars"]
