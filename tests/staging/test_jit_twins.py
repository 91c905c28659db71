"""Scripts of the kind that the random tester writes. Each runs compiled and as plain Python, in twin worlds."""

import textwrap

import pytest
from random_programs.python_side.batch import judge

# The judge forks, and other tests may have left threads in this process.
pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")

_SCRIPT = """\
import collections, dataclasses, fractions, functools, io, json, types
import numpy as np
import mscc as ms
{before}
@ms.jit
def program(x, n):
{body}
{calls}
"""
_CALL = "result{n} = program({x}, ms.Tensor({n}))\n{between}"


def script(body, before="", between="", x="ms.Tensor([1.0, -2.0, 3.0])"):
    calls = "\n".join(_CALL.format(n=n, x=x, between=between) for n in (0, 3, 1, 2))
    return _SCRIPT.format(before=before, body=textwrap.indent(body, "    "), calls=calls)


SAME = {
    "a library that asks for a number's type": script("return float(fractions.Fraction(1, int(n) + 1))"),
    "a run-time number in JSON": script("return json.dumps([int(n)])"),
    "a run-time number under %d": script("return '%d;%d' % (int(n), 2)"),
    "a bad constant in a loop that makes no trip": script("for _ in range(n - 3):\n    int('12a')\nreturn x"),
    "a missing key in one arm": script("return {0: x}[1] if n == 2 else x"),
    "an effect before a bad constant": script("log.write('a')\nreturn int('12a')", "log = io.StringIO()"),
    "a run-time key": script("seen[int(n) % 2] += 1", "seen = collections.Counter()"),
    "vars after a store": script(
        "it.gain = int(n)\nreturn vars(it)['gain'], it.__dict__['gain']", "it = types.SimpleNamespace(gain=2)"
    ),
    "a class attribute that is stored, and then hidden": script(
        "for _ in range(n):\n    Base.gain += 1\nseen = it.gain\nit.gain = float(x[0])\nreturn seen",
        "class Base:\n    gain = 1.5\nit = Base()",
        "it = Base()",
    ),
    "a class attribute that only some paths hide": script(
        "if n == 1:\n    it.gain = 7.5\nreturn it.gain", "class Base:\n    gain = 1.5\nit = Base()", "Base.gain += 1"
    ),
    "a class attribute that is hidden by its own value": script(
        "it.gain = 2", "class Base:\n    gain = 2\nit = Base()", "Base.gain += 1"
    ),
    "a class attribute that a subclass hides": script(
        "Child.gain = int(n)\nreturn it.gain", "class Base:\n    gain = 2\nclass Child(Base): ...\nit = Child()"
    ),
    "an outside deque, set and array in one arm": script(
        "if n > 1:\n    recent.append(int(n))\n    seen.add(7)\n    table[0] += 1\n"
        "return len(recent), len(seen), float(table[0])",
        "recent, seen, table = collections.deque(maxlen=4), set(), np.zeros(2)",
    ),
    "a library that reads an attribute of two types": script(
        "if n > 1:\n    it.gain = 1\nreturn dataclasses.asdict(it)['gain']",
        "@dataclasses.dataclass\nclass Data:\n    gain: float = 0.5\nit = Data()",
    ),
    "an outside cache of what the function stores": script(
        "base[0] = int(n)\nread.cache_clear()\nreturn read()", "base = [1]\nread = functools.cache(lambda: base[0] * 2)"
    ),
    "pairs from a callback, in a loop that is unrolled after all": script(
        "table.pop('extra', None)\nreturn sum(v for k, v in table.items() if k)",
        "table = collections.UserDict(gain=2.0, bias=0.5, extra=1)",
    ),
    "from_numpy of what a callback gives": script("return x * ms.Tensor.from_numpy(np.sort(x.asnumpy()))"),
    "from_numpy of an array that a callback changes": script(
        "t = ms.Tensor.from_numpy(memory)\nmemory[0] = float(n)\nreturn x * t", "memory = np.float32([1, 2, 3])"
    ),
    "a write to a record": script("table[0]['gain'] += float(n)", "table = np.zeros(2, [('gain', float)])"),
    "a library given a number or a callback's result": script(
        "return statistics.median([0 if n > 1 else len(str(x.asnumpy())), 1, 20])", "import statistics"
    ),
    "a run-time byte": script("data.append(int(n))", "data = bytearray()"),
    "a view of a dict that a loop may enlarge": script(
        "for i in range(n):\n    table['extra'] = i\nreturn sum(view)", "table = {'gain': 7}\nview = table.values()"
    ),
    "the ends of a list of run-time length": script(
        "seen = []\nfor i in range(n):\n    seen.append(float(x[i]))\nreturn min(seen, default=9), max(seen)"
    ),
    "a cache that the function makes": script(
        "read = functools.lru_cache(lambda: base[0])\nfirst = read()\nbase[0] += 1\nstale = read()\n"
        "read.cache_clear()\nreturn first, stale, read()",
        "base = [1]",
    ),
    "a stored view of a stored tensor": script(
        "it.whole = x * 2\nit.part = it.whole[1:]", "it = types.SimpleNamespace()", "it.part[0] = 7"
    ),
}
REFUSED = {
    "shares its memory": script(
        "y = x * 1\nmemory[0] = x[1]\nreturn y", "memory = np.float32([1, 2])", x="ms.Tensor.from_numpy(memory)"
    ),
    "a deque is changed": script("own = collections.deque([1, 2])\nif n:\n    return 1\nown.pop()"),
    "the length of this list": script("return max([i for i in range(n + 1)], key=abs)"),
    "this generator cannot take": script(
        "def echo():\n    yield (yield) * 2\nrun = echo()\nnext(run)\nreturn run.send(next(source))",
        "source = iter(range(9))",
    ),
}


@pytest.mark.parametrize("name", SAME)
def test_it_does_what_python_does(name):
    assert judge(SAME[name]) == ("same", "")


@pytest.mark.parametrize("reason", REFUSED)
def test_it_is_refused_and_harms_nothing(reason):
    outcome, detail = judge(REFUSED[reason])
    assert outcome == "refused" and reason in detail, detail
