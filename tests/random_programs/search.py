"""Has Hypothesis write batches of programs, and shrink one that fails."""

import contextlib
import itertools
from collections import Counter
from dataclasses import dataclass

import hypothesis
from hypothesis import HealthCheck, Phase
from hypothesis import strategies as st

from random_programs.harness import REFUSED, Configuration, check
from random_programs.programs import write_program
from random_programs.report import Row

# Hypothesis keeps its first programs trivial.
_WARM_UP = 55


class _Enough(BaseException):
    """Passes through Hypothesis."""


class _StillFails(Exception):
    pass


@dataclass(frozen=True)
class Batch:
    seed: int
    size: int
    themes: tuple
    configuration: Configuration

    def __str__(self):
        return str(self.configuration)

    def _explore(self, visit):
        """Gives `visit` the same programs every time, until it raises."""

        @st.composite
        def programs(draw):
            return write_program(draw, self.themes, is_large=not self.configuration.is_lowered)

        @hypothesis.seed(self.seed)
        @hypothesis.settings(
            max_examples=100 * self.size,
            phases=(Phase.generate, Phase.shrink),
            database=None,
            deadline=None,
            derandomize=False,
            report_multiple_bugs=False,
            suppress_health_check=list(HealthCheck),
            verbosity=hypothesis.Verbosity.quiet,
        )
        @hypothesis.given(programs())
        def run(program):
            visit(program)

        with contextlib.suppress(_Enough, _StillFails):
            run()

    def cases(self):
        """The programs for which the oracle has answers, with those."""
        cases, seen, visits = {}, set(), itertools.count()

        def collect(program):
            # Hypothesis follows each program with close variants, which would find the same faults.
            if next(visits) >= _WARM_UP and program.data_seed not in seen and (calls := program.calls()):
                cases[len(cases)] = program, calls
            seen.add(program.data_seed)
            if len(cases) == self.size:
                raise _Enough

        self._explore(collect)
        return cases

    def run(self):
        """How many programs ran, and each that failed with its problem."""
        cases = self.cases()
        problems = check(cases, self.configuration)
        refusals = {
            key: x.removeprefix(REFUSED).splitlines()[0] for key, x in problems.items() if x.startswith(REFUSED)
        }
        failures = [(cases[key][0], problem) for key, problem in problems.items() if key not in refusals]
        return Counter(Row(str(self), refusal=refusals.get(key, "")) for key in cases), failures

    def shrunk(self, failing, problem, attempts):
        """The smallest program with the same kind of problem that so many builds find, and its problem."""
        kind, verdicts, started = problem.partition(":")[0], {failing: problem}, []

        def visit(program):
            if not started and program != failing:
                return
            started[:] = [True]
            if program not in verdicts:
                if len(verdicts) > attempts:
                    raise _Enough
                if not (calls := program.calls()):
                    return
                verdicts[program] = check({0: (program, calls)}, self.configuration).get(0, "")
            if verdicts[program].startswith(kind):
                raise _StillFails

        self._explore(visit)
        return min((pair for pair in verdicts.items() if pair[1].startswith(kind)), key=lambda pair: len(str(pair[0])))
