"""What the compiler's tests share: finite differences, and ways to look at what a function compiles to."""

from functools import partial

import numpy as np

import mscc as ms
from mscc.ir.ranges import likely
from mscc.ir.tree import leaves
from mscc.kernels import plan_memory
from mscc.kernels.buffers import Role
from mscc.kernels.steps import Copy, Kernel
from mscc.staging.entry import stage_call
from mscc.toolchain import CPU_LEVELS, lower_entries
from support import numerics
from support.numerics import arrays as arrays
from support.numerics import assert_close as assert_close


def tensor(value, dtype=np.float64):
    return ms.Tensor(np.array(value, dtype))


normal = partial(numerics.normal, dtype=np.float64, seed=0)


def single(*shape, seed=0, scale=1):
    return tensor(normal(*shape, seed=seed) * scale, np.float32)


def doubles(*tensors):
    return [x.astype(ms.float64).asnumpy() for x in tensors]


def with_open_axes(x, *axes):
    """A placeholder like `x` whose sizes along these axes are known only at run time."""
    return ms.Tensor(shape=[None if axis in axes else size for axis, size in enumerate(x.shape)], dtype=x.dtype)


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

    @property
    def all_kernels(self):
        return [step for graph in self.graphs for step in graph.steps() if isinstance(step, Kernel)]

    @property
    def prologues(self):
        return [x for kernel in self.all_kernels for node in kernel.nodes for x in node.prologues if x]

    @property
    def is_tiled(self):
        return "map_tiles" in self.operations

    @property
    def largest_temporary(self):
        """In bytes, for likely sizes."""
        plans = {graph: plan_memory(graph) for graph in self.graphs}
        buffers = (plans[graph].storage_of(x) for graph in plans for step in graph.steps() for x in step.writes())
        return max((likely(x.type.size) * x.dtype.itemsize for x in buffers if x.role is Role.TEMPORARY), default=0)

    def copies(self, steps=None):
        """The copies of tensors that the plan could not remove."""
        steps = (step for step in (self.graph.steps() if steps is None else steps) if isinstance(step, Copy))
        return [step for step in steps if step.source.type.size != 1 and not self.plan.removes(step)]
