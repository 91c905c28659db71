"""What the compiler's tests share: finite differences, and ways to look at what a function compiles to."""

from functools import partial

import numpy as np

import mscc as ms
from mscc.ir.tree import leaves
from mscc.kernels import plan_memory
from mscc.kernels.steps import Copy, Kernel
from mscc.staging.entry import stage_call
from mscc.toolchain import CPU_LEVELS, lower_entries
from support import numerics
from support.numerics import arrays as arrays
from support.numerics import assert_close as assert_close


def tensor(value, dtype=np.float64):
    return ms.Tensor(np.array(value, dtype))


normal = partial(numerics.normal, dtype=np.float64, seed=0)


def numeric_gradient(function, x, step=1e-6):
    """Of the sum of what `function` gives for a NumPy array."""

    def total(at):
        return sum(np.sum(item) for item in leaves(arrays(function(at))))

    x = np.array(x, np.float64)
    units = np.eye(x.size).reshape(x.size, *x.shape) * step
    return np.array([(total(x + unit) - total(x - unit)) / (2 * step) for unit in units]).reshape(x.shape)


class Lowered:
    """A function's optimized IR, kernels and memory plan, for AVX2 whatever the host is."""

    def __init__(self, function, *args):
        staged = stage_call(function, args, {}, {}, allows_callbacks=False)
        compiled = lower_entries([staged.entry], CPU_LEVELS["avx2"])
        self.function, self.graphs, self.module = compiled.optimized[0].function, compiled.graphs, compiled.module
        self.graph = self.graphs[0]
        self.plan = plan_memory(self.graph)

    @property
    def operations(self):
        return [op.operator.name for function in self.function.reachable() for op in function.body.walk()]

    @property
    def kernels(self):
        """The primitives of each kernel that loops."""
        steps = (step for step in self.graph.steps() if isinstance(step, Kernel) and step.size != 1)
        return [[node.primitive.name for node in step.nodes] for step in steps]

    def copies(self, steps=None):
        """The copies of tensors that the plan could not remove."""
        steps = (step for step in (self.graph.steps() if steps is None else steps) if isinstance(step, Copy))
        return [step for step in steps if step.source.type.size != 1 and not self.plan.removes(step)]
