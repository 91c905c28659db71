"""A repeated call takes the fast path, which misses after any change to what the function read."""

import types

import numpy as np
import pytest

from mscc import Tensor, jit, nn
from mscc.jit_cache.fast_call import MISS

X = Tensor(np.arange(3, dtype=np.float32))


def new_world():
    class Base(nn.Cell):
        pass

    class Other(nn.Cell):
        shift = 7

    class Scale(Base):
        def __init__(self):
            super().__init__()
            self.factor = 2

        def construct(self, x):
            return x * getattr(self, "factor", 5) + getattr(self, "shift", 0)

    net, table, short, long = Scale(), {"gain": 1}, [1, 2], [1] * 100

    def function(x):
        return net(x) * table.get("gain", 3) + sum(short) + sum(long)

    return types.SimpleNamespace(**locals())


CHANGES = {
    "a value in a Cell's dict": lambda w: vars(w.net).update(factor=3),
    "a key in a Cell's dict": lambda w: vars(w.net).update(other=vars(w.net).pop("factor")),
    "an entry added to a Cell's dict": lambda w: vars(w.net).update(shift=1),
    "an entry removed from a Cell's dict": lambda w: vars(w.net).pop("factor"),
    "an attribute added to a base class": lambda w: setattr(w.Base, "shift", 1),
    "other base classes": lambda w: setattr(w.Scale, "__bases__", (w.Other,)),
    "another construct": lambda w: setattr(w.Scale, "construct", lambda self, x: -x),
    "a value in a dict": lambda w: w.table.update(gain=2),
    "a key in a dict": lambda w: w.table.update(other=w.table.pop("gain")),
    "an emptied dict": lambda w: w.table.clear(),
    "an item of a short list": lambda w: w.short.__setitem__(1, 5),
    "a longer short list": lambda w: w.short.append(5),
    "an item of a long list": lambda w: w.long.__setitem__(99, 5),
    "a shorter long list": lambda w: w.long.pop(),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_the_fast_path_sees_a_change(change):
    world = new_world()
    compiled = jit(world.function)
    before = compiled(X).asnumpy()
    compiled(X)
    (variant,) = compiled.variants()
    np.testing.assert_array_equal(variant.fast((X,)).asnumpy(), before)

    change(world)

    assert variant.fast((X,)) is MISS
    expected = world.function(X).asnumpy()
    assert not np.array_equal(expected, before)
    np.testing.assert_array_equal(compiled(X).asnumpy(), expected)
