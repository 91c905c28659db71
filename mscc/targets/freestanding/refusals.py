"""Refuses the operations that need an operating system."""

from __future__ import annotations

from mscc import primitives as p
from mscc.ir import Entry, Location
from mscc.machine.target import Target


def refusal(problem: str, location: Location | None, remedy: str) -> ValueError:
    return ValueError("\n".join([problem, *([location.excerpt()] if location else []), remedy]))


def refuse_hosted_work(unit: Entry, target: Target) -> bool:
    for op in unit.function.body.walk():
        if isinstance(op.operator, p.Collective | p.JobFact):
            remedy = "Leave the communication out of this entry, or compile without --freestanding."
            raise refusal("a freestanding library cannot use MPI", op.location, remedy)
        if isinstance(op.operator, p.Effect) and op.attrs["action"].error is None:
            remedy = "Return the values instead, and print them from the firmware."
            raise refusal("a freestanding library cannot print", op.location, remedy)
    return False
