"""The objects that a script's world may hold, by theme, with the ways to use each.

Every string is a form, as `grammar.py` describes them. `$it` reaches the object, and `$id` makes a name its own. `$c`
is a constant of the kind of number that it holds, and `$value` is any expression of that kind.
"""

from typing import NamedTuple


class Kind(NamedTuple):
    make: str
    reads: tuple
    # Statements for the compiled function, or between its calls.
    writes: tuple = ()
    # Statements that stand only between calls.
    changes: tuple = ()
    definitions: str = ""
    # The hole that its reads can fill, if that does not depend on what it was given.
    gives: str = ""
    # Whether the compiled function may also make one for itself.
    may_be_local: bool = True
    # Parts of it that a call may also pass as `x`.
    aliases: tuple = ()


_THREE = "[$c, $c, $c]"
_ITEMS = ("$it[0]", "$it[-1]", "$it[$slot]", "sum($it)", "len($it)", "max($it)", "list($it)[1]", "sorted($it)[1]")
_SET_ITEM = ("$it[$slot] = $value", "$it[0] += $value", "$it[0], $it[1] = $it[1], $it[0]")
_RESIZE = ("$it.append($value)", "$it.extend([$value, $c])", "$it.reverse()", "$it.append($value)\n$it.pop()")
_WALKED = """\
for $i, $t in enumerate($it):
    if $i + 1 < len($it):
        $it[$i + 1] += $t
    total += $t"""

_TWO = "{'gain': $c, 'bias': $c}"
_ENTRIES = (
    *("$it['gain']", "$it['bias']", "$it.get('extra', $c)", "sum($it.values())", "len($it)", "int('extra' in $it)"),
    *("dict($it)['gain']", "{**$it}['bias']", "sum(v for k, v in $it.items() if k != 'bias')"),
    "$it['gain' if $condition else 'bias']",
)
_SET_ENTRY = (
    *("$it['gain'] = $value", "$it['bias'] += $value", "$it['extra'] = $value", "$it.update(gain=$value)"),
    *("$it.setdefault('extra', $value)", "$it.pop('extra', None)"),
)

_FIELDS = ("$it.gain", "$it.bias", "getattr($it, 'gain')", "getattr($it, 'extra', $c)")
_SET_FIELD = ("$it.gain = $value", "$it.bias += $value", "setattr($it, 'gain', $value)")
_IN_DICT = ("vars($it)['gain']", "$it.__dict__['bias']", "int(hasattr($it, 'extra'))")
_SET_IN_DICT = ("vars($it).update(gain=$c)", "$it.extra = $c", "object.__setattr__($it, 'bias', $c)")
_INIT = "    def __init__(self):\n        self.gain, self.bias = $c, $c\n"
_DATACLASS = "class Data$id:\n    gain: float = $c\n    bias: float = $c"
_AS_DATA = ("dataclasses.asdict($it)['gain']", "dataclasses.astuple($it)[1]", "dataclasses.replace($it, bias=1).gain")

_CONTAINERS = (
    Kind(_THREE, _ITEMS, (*_SET_ITEM, *_RESIZE, "$it.sort()", "$it.insert(0, $value)", "$it[1:2] = [$value]")),
    Kind("[$c] * 3 + list(range($trips))", _ITEMS, (_WALKED, _WALKED, "$it[$slot] = $value")),
    Kind(f"collections.deque({_THREE}, maxlen=4)", _ITEMS, (*_SET_ITEM, *_RESIZE, "$it.rotate()")),
    Kind(f"collections.UserList({_THREE})", _ITEMS, (*_SET_ITEM, *_RESIZE), ("$it.data[0] = $c",)),
    Kind(f"array.array('d', {_THREE})", _ITEMS, (*_SET_ITEM, *_RESIZE), gives="number"),
    Kind("bytearray([1, 2, 3])", _ITEMS, ("$it[$slot] = $int % 256", "$it.append($int % 7)"), gives="int"),
    Kind(
        f"np.array({_THREE}, float)",
        ("float($it[0])", "float($it.sum())", "$it.tolist()[1]", "float(np.dot($it, $it))", "$it[$slot].item()"),
        (*_SET_ITEM, "$it.fill($value)", "$it[:] = x.asnumpy()[:3]", "np.add($it, 1, out=$it)", "$it[1:][0] = $value"),
        gives="number",
    ),
    Kind(f"np.array({_THREE}, object)", _ITEMS[:5], _SET_ITEM),
    Kind(
        "np.array([($c, $c)], [('gain', float), ('bias', float)])",
        ("float($it['gain'][0])", "float($it[0]['bias'])"),
        ("$it['gain'] = $value", "$it[0]['bias'] += $value"),
        gives="number",
    ),
    Kind(
        "{1, 2}",
        ("len($it)", "sum($it)", "int(3 in $it)", "max($it)", "len($it & {2, 3})", "int($int in $it)"),
        ("$it.add(3)", "$it.discard(2)", "$it.add($int)", "$it.update(range(5))"),
        gives="int",
    ),
    Kind(_TWO, _ENTRIES, _SET_ENTRY),
    Kind(f"collections.OrderedDict({_TWO})", (*_ENTRIES, "list($it.values())[0]"), ("$it.move_to_end('gain')",)),
    Kind(f"collections.defaultdict(int, {_TWO})", (*_ENTRIES, "$it['extra']"), (*_SET_ENTRY, "$it['new'] += 1")),
    Kind(f"collections.Counter({_TWO})", (*_ENTRIES, "$it.most_common(1)[0][1]"), (*_SET_ENTRY, "$it.update('ab')")),
    Kind(f"collections.UserDict({_TWO})", _ENTRIES, _SET_ENTRY, ("$it.data['gain'] = $c",)),
    Kind(f"collections.ChainMap({{}}, {_TWO})", _ENTRIES, _SET_ENTRY, ("$it.maps[1]['bias'] = $c",)),
    Kind(
        "types.MappingProxyType(stored$id)",
        _ENTRIES,
        ("stored$id['gain'] = $value", "stored$id['extra'] = $value"),
        definitions=f"stored$id = {_TWO}",
    ),
    Kind(
        "stored$id.values()",
        ("sum($it)", "len($it)", "list($it)[0]"),
        ("stored$id['gain'] = $value", "stored$id['extra'] = $value"),
        definitions=f"stored$id = {_TWO}",
    ),
    Kind(
        f"Settings$id({_TWO})",
        ("$it.gain", "$it.bias", *_ENTRIES[:3]),
        _SET_ENTRY,
        definitions="class Settings$id(dict):\n    __getattr__ = dict.__getitem__",
    ),
    Kind(
        f"{{'rows': [{_THREE}, ($c, {_TWO})]}}",
        ("$it['rows'][0][$slot]", "$it['rows'][1][1]['gain']", "copy.deepcopy($it)['rows'][0][0]"),
        ("$it['rows'][0][$slot] = $value", "$it['rows'][1][1]['gain'] += $value", "$it['rows'][0].append($value)"),
    ),
)

_OBJECTS = (
    Kind("Plain$id()", (*_FIELDS, *_IN_DICT), _SET_FIELD, _SET_IN_DICT, f"class Plain$id:\n{_INIT}"),
    Kind("types.SimpleNamespace(gain=$c, bias=$c)", (*_FIELDS, *_IN_DICT), _SET_FIELD, _SET_IN_DICT),
    Kind("argparse.Namespace(gain=$c, bias=$c)", (*_FIELDS, "copy.copy($it).gain"), _SET_FIELD, _SET_IN_DICT),
    Kind("Slots$id()", _FIELDS, _SET_FIELD, (), f"class Slots$id:\n    __slots__ = ('gain', 'bias')\n{_INIT}"),
    Kind("Local$id()", _FIELDS, _SET_FIELD, (), f"class Local$id(threading.local):\n{_INIT}"),
    Kind("Data$id()", (*_FIELDS, *_AS_DATA), _SET_FIELD, _SET_IN_DICT, f"@dataclasses.dataclass\n{_DATACLASS}"),
    Kind("Data$id()", (*_FIELDS, *_AS_DATA), _SET_FIELD, (), f"@dataclasses.dataclass(slots=True)\n{_DATACLASS}"),
    Kind(
        "Pair$id($c, $c)",
        ("$it.gain", "$it[1]", "$it._replace(bias=$value).bias", "$it._asdict()['gain']"),
        definitions="Pair$id = collections.namedtuple('Pair$id', 'gain bias')",
    ),
    Kind(
        "Derived$id()",
        ("$it.twice", "$it.once", "$it.gain", "$it[2]", "$it($value)"),
        ("$it.twice = $value", "$it.bias += $value"),
        ("vars($it).pop('once', None)\n$it.bias = $c", "Derived$id.__getitem__ = lambda self, key: $c"),
        f"""\
class Derived$id:
{_INIT}
    @property
    def twice(self):
        return self.gain * 2
    @twice.setter
    def twice(self, value):
        self.gain = value - 1
    @functools.cached_property
    def once(self):
        return self.bias + 1
    def __getitem__(self, key):
        return self.bias * key
    def __call__(self, value):
        self.bias += 1
        return value + self.gain""",
    ),
    Kind(
        "Child$id()",
        ("$it.gain", "$it.cost($value)", "type($it).gain", "sum($it.each())", "$it.shared()", "$it.__class__.gain"),
        ("Base$id.gain = $value", "Base$id.gain += 1", "$it.gain = $value", "Child$id.gain = $value"),
        ("Base$id.cost = lambda self, value: value - $c", "$it.__class__ = Base$id", "$it.cost = lambda value: $c"),
        """\
class Base$id:
    gain = $c
    def cost(self, value):
        return value + self.gain
    def each(self):
        yield self.gain
    @classmethod
    def shared(cls):
        return cls.gain
class Child$id(Base$id):
    def cost(self, value):
        return super().cost(value) + 1""",
    ),
    Kind(
        "Block$id()",
        (*_FIELDS, "float($it(x)[0])", "float($it(x).max())", "int($it.training)"),
        _SET_FIELD,
        (*_SET_IN_DICT, "$it.set_train(not $it.training)", "$it.weight.set_data($data)"),
        """\
class Block$id(ms.nn.Cell):
    def __init__(self):
        super().__init__()
        self.gain, self.bias = $c, $c
        self.weight = ms.Parameter($data, name='weight$id')
    def construct(self, x):
        return x * self.gain + self.weight if self.training else x - self.bias - self.weight""",
        gives="number",
        may_be_local=False,
    ),
    Kind(
        "ms.Parameter($data, name='tagged$id')",
        ("getattr($it, 'gain', $c)", "float($it[0])", "float($it.asnumpy().max())", "int($it.requires_grad)"),
        ("ms.ops.assign_add($it, x)",),
        ("$it.gain = $c", "$it.requires_grad = False", "$it.set_data($data)"),
        gives="number",
        may_be_local=False,
    ),
    Kind(
        "[Mode$id.LOW]",
        ("$it[0].value", "int($it[0] is Mode$id.LOW)", "len($it[0].name)", "Mode$id(2).value", "$it[0].doubled()"),
        ("$it[0] = Mode$id.HIGH", "$it[0] = Mode$id.HIGH if $condition else Mode$id.LOW"),
        definitions="class Mode$id(enum.Enum):\n    LOW, HIGH = 1, 2\n"
        "    def doubled(self):\n        return self.value * 2",
        gives="int",
    ),
    Kind(
        "functools.partial(scaled$id, gain=$c)",
        ("$it($value)", "$it.keywords['gain']"),
        ("$it.keywords['gain'] = $value",),
        ("scaled$id.__kwdefaults__['bias'] = $c", "scaled$id.__code__ = (lambda value, *, gain, bias: gain).__code__"),
        "def scaled$id(value, *, gain, bias=$c):\n    return value * gain + bias",
    ),
    Kind(
        "functools.lru_cache(lambda power: base$id[0] ** power)",
        ("$it(2)", "$it(1)", "$it($int % 3)"),
        ("base$id[0] = $c\n$it.cache_clear()",),
        ("base$id[0] = $c",),
        "base$id = [$c]",
    ),
    Kind(
        "counter$id()",
        ("$it(0)", "$it(1)"),
        ("$it($value)",),
        definitions="def counter$id():\n    level = $c\n    def bump(step):\n        nonlocal level\n"
        "        level += step\n        return level\n    return bump",
    ),
    Kind(
        "bump$id",
        ("level$id", "$it(1)"),
        ("$it($value)",),
        ("level$id = $c",),
        "level$id = $c\ndef bump$id(step):\n    global level$id\n    level$id += step\n    return level$id",
    ),
    Kind(
        "helpers$id",
        ("$it.gain", "$it.cost($value)"),
        ("$it.gain = $value",),
        ("$it.cost = lambda value: value - $c", "vars($it)['gain'] = $c"),
        "helpers$id = types.ModuleType('helpers')\nhelpers$id.gain, helpers$id.cost = $c, lambda value: value + 1",
    ),
    Kind("contextvars.ContextVar('gain', default=$c)", ("$it.get()",), ("$it.set($value)",), may_be_local=False),
    Kind(
        "settings$id()",
        ("$it.getint('main', 'gain')", "int($it['main']['gain'])"),
        ("$it['main']['gain'] = str($int)",),
        definitions="def settings$id():\n    parser = configparser.ConfigParser()\n"
        "    parser['main'] = {'gain': '2'}\n    return parser",
        gives="int",
    ),
)

_STREAM = "[$c, $c, $c, $c, $c] * 200"
_NEXT = ("next($it)", "next($it, $c)")
_SOURCES = (
    Kind(f"iter({_STREAM})", _NEXT, ("next($it)",)),
    Kind("itertools.count($c)", (*_NEXT, "sum(itertools.islice($it, 2))"), ("next($it)",)),
    Kind("iter([$c, $c, $c])", ("next($it, $c)", "sum($it)", "len(list($it))"), ("for $t in $it:\n    total += $t",)),
    Kind("iter([0, 0.25, True, 3, 0.5] * 200)", _NEXT, gives="number"),
    Kind(f"({{'gain': each, 'mask': None}} for each in {_STREAM})", ("next($it)['gain']",), ("next($it)",)),
    Kind(f"iter([types.SimpleNamespace(gain=each) for each in {_STREAM}])", ("next($it).gain",), ("next($it)",)),
    Kind(
        "iter(np.arange(4000, dtype=np.float32).reshape(-1, 4))",
        ("float((x * ms.Tensor(next($it)))[1])", "float(next($it)[0])"),
        ("y = y + ms.Tensor(next($it))",),
        gives="number",
    ),
    Kind(
        "steps$id()",
        _NEXT,
        ("next($it)",),
        definitions="def steps$id():\n    level = $c\n    while True:\n        level += 1\n        yield level",
    ),
    Kind(
        "jobs$id()",
        ("$it.get_nowait()", "$it.qsize()"),
        ("$it.put($value)", "$it.get_nowait()"),
        definitions=f"def jobs$id():\n    jobs = queue.Queue()\n    jobs.queue.extend({_STREAM})\n    return jobs",
    ),
    Kind(f"collections.deque({_STREAM})", ("$it.popleft()", "$it.pop()"), ("$it.appendleft($value)",)),
    Kind(
        "random.Random($small)",
        ("$it.randint(0, 9)", "$it.choice([1, 2, 5])", "sum($it.randrange(3) for _ in range(2))", "$it.getrandbits(3)"),
        ("$it.seed($small)", "$it.random()", "$t = [1, 2, 3]\n$it.shuffle($t)\ncount += $t[0]"),
        gives="int",
    ),
    Kind(
        "Noise$id",
        ("random.random()", "$it().level", "sum($it.draws())", "float(np.random.rand())"),
        ("random.seed($small)", "np.random.seed($small)"),
        definitions="""\
@dataclasses.dataclass
class Noise$id:
    level: float = dataclasses.field(default_factory=random.random)
    @staticmethod
    def draws():
        yield random.random()""",
        gives="number",
    ),
    Kind("ms.get_seed", ("$it()",), ("ms.set_seed($small)",), definitions="ms.set_seed(7)", gives="int"),
    Kind("np.random.default_rng($small)", ("float($it.random())", "int($it.integers(9))"), gives="number"),
)

_SINKS = (
    Kind(
        "io.StringIO()",
        ("len($it.getvalue())", "$it.tell()"),
        ("$it.write($text)", "print($text, file=$it)", "json.dump([$int, 'a'], $it)", "$it.writelines([$text, ';'])"),
        gives="int",
    ),
    Kind(
        "csv.writer(sheet$id)",
        ("sheet$id.tell()",),
        ("$it.writerow(['loss', $int])", "$it.writerow([float(x.sum()), $text])", "$it.writerows([[1], [$int]])"),
        definitions="sheet$id = io.StringIO()",
        gives="int",
    ),
    Kind(
        "pathlib.Path('file$id')",
        ("int($it.exists())", "(len($it.read_text()) if $it.exists() else 0)", "len(os.listdir())"),
        (
            *("$it.write_text($text)", "$it.unlink(missing_ok=True)", "$it.touch()", "$it.open('w').close()"),
            *("if os.path.exists($it):\n    os.remove($it)", "shutil.copy('spare$id', $it)"),
            *("with open($it, 'a') as $t:\n    $t.write($text)", "os.makedirs('folder$id', exist_ok=True)"),
        ),
        definitions="pathlib.Path('file$id').write_text('kept')\npathlib.Path('spare$id').write_text('spare')",
        gives="int",
    ),
    Kind(
        "'table$id.npy'",
        ("float(np.load($it)[0])", "float((x * ms.Tensor(np.load($it)))[1])"),
        ("np.save($it, np.full(4, $value, np.float32))", "np.save($it, y.asnumpy())"),
        definitions="np.save('table$id.npy', np.float32([1, 2, 3, 4]))",
        gives="number",
    ),
    Kind(
        "ms.nn.Dense(4, 1, weight_init='ones', has_bias=False)",
        ("float(copy.deepcopy($it).weight[0, 0])", "float(ms.load_checkpoint('net$id.ckpt')['weight'][0, 1])"),
        (
            "ms.ops.assign_add($it.weight, x[None])\nms.save_checkpoint($it, 'net$id.ckpt')",
            *("ms.save_checkpoint($it, 'net$id.ckpt')", "$it.weight[0, 0] += 1"),
        ),
        definitions="ms.save_checkpoint(ms.nn.Dense(4, 1, weight_init='zeros', has_bias=False), 'net$id.ckpt')",
        gives="number",
        may_be_local=False,
    ),
    Kind(
        "base$id",
        ("$it.execute('select count(*) from log').fetchone()[0]", "$it.total_changes"),
        ("$it.execute('insert into log values (?)', ($number,))", "$it.execute('delete from log')"),
        definitions="base$id = sqlite3.connect(':memory:')\nbase$id.execute('create table log (loss)')",
        gives="int",
    ),
    Kind(
        f"sorted({_THREE})",
        ("$it[0]", "len($it)", "bisect.bisect($it, $value)", "heapq.nsmallest(2, $it)[1]"),
        ("heapq.heappush($it, $value)", "heapq.heappushpop($it, $value)", "bisect.insort($it, $value)"),
    ),
    Kind("[]", ("len($it)",), ("$it.append($text)", "$it.append(($number, y * 1))", "$it.clear()"), gives="int"),
    Kind("collections.Counter()", ("$it['calls']",), ("$it['calls'] += 1", "$it[$int % 2] += 1"), gives="int"),
    Kind(
        "logging.Logger('log$id')",
        ("$it.level",),
        ("$it.addHandler(handler$id)\n$it.warning('at %d', $int)", "$it.setLevel($small * 10)"),
        definitions="lines$id = io.StringIO()\nhandler$id = logging.StreamHandler(lines$id)",
        gives="int",
    ),
    Kind(
        "'MSCC_TESTER_$id'",
        ("int(os.environ.get($it, '1'))", "len(os.getenv($it, ''))"),
        ("os.environ[$it] = str($int)", "os.environ.pop($it, None)"),
        gives="int",
    ),
)

_GRID = "ms.Tensor(np.arange(48, dtype=np.float32).reshape(12, 4))"
_ELEMENTS = ("float($it[0, 1])", "float($it[$slot].max())", "float($it[11, 3])", "float($it.max())")
_THROUGH_VIEWS = (
    *("$it[$slot] = $vector", "$it[$slot, 1] = $number", "$it.add_($vector)", "$it[1:3, ::2] *= 2"),
    *("$t = $it$view\n$t[0] = $number", "$t = $it$view$view\n$t[-1] += 1", "$it$view.add_(1)"),
    "$t = $it[0]\n$it[0, 2] = $number\n$t[1] = $number\ntotal += float($t[2])",
    "$t = $it\nfor $i in range($small + 6):\n    $t[0] = $i\n    $t = $t[1:]",
    "$t = $it[0] if $condition else $it[1]\n$t[2] = $number",
    "def $t(part, value):\n    part[0] = value\n---\n$t($it$view, $number)",
)
_ROWS = ("$it[0]", "$it[$small]", "$it[:4, 1]")
_TENSORS = (
    Kind(_GRID, _ELEMENTS, (*_THROUGH_VIEWS, "$it.asnumpy()[0, 1] = $number"), gives="number", aliases=_ROWS),
    Kind(
        f"ms.Parameter({_GRID}, name='grid$id')",
        _ELEMENTS,
        (*_THROUGH_VIEWS, "ms.ops.assign($it, $it * 0.5)"),
        gives="number",
        may_be_local=False,
        aliases=_ROWS,
    ),
    Kind(
        "whole$id[1]",
        ("float($it[0])", "float($it.max())"),
        ("$it[$slot] = $number", "$it.add_($vector)", "$it[1:][0] = $number"),
        ("whole$id[1, 3] = $c", "whole$id.add_(1)"),
        f"whole$id = {_GRID}",
        gives="number",
        aliases=("$it", "whole$id[1]", "whole$id[:4, 0]"),
    ),
    Kind(
        "(whole$id[0:3], whole$id[$small:][:3])",
        ("float($it[0].max())", "float($it[1][0, 0])", "float(whole$id[2, 1])"),
        ("$it[0][2] = $vector", "$it[1][0, 1] = $number", "$it[0][1, 0] = $number\n$it[1][0, 3] = $number"),
        ("whole$id[2] = $c",),
        f"whole$id = {_GRID}",
        gives="number",
    ),
    Kind(
        "[one$id, one$id]",
        ("float($it[0][0])", "float($it[1].max())", "int($it[0] is $it[1])", "float(one$id[0])"),
        ("$it[0][0] = $number", "$it[1].add_($vector)", "one$id[$slot] = $number"),
        ("$it[1] = $data", "$it[1] = $it[0]"),
        "one$id = $data",
        gives="number",
        aliases=("one$id", "one$id[::-1]"),
    ),
    Kind(
        "ms.Tensor.from_numpy(memory$id)",
        ("float($it[0])", "float(memory$id[1])"),
        ("$it[$slot] = $number", "memory$id[0] = $number", "memory$id[:] = y.asnumpy()"),
        definitions="memory$id = np.float32([1, 2, 3, 4])",
        gives="number",
        aliases=("$it", "ms.Tensor.from_numpy(memory$id)"),
    ),
)

KINDS = {
    "containers": _CONTAINERS,
    "objects": _OBJECTS,
    "closures": (_CONTAINERS[0], _OBJECTS[0], _SOURCES[0], _SINKS[0]),
    "callbacks": _SOURCES,
    "effects": _SINKS,
    "cleanup": (*_SINKS[:3], _CONTAINERS[0], _OBJECTS[0]),
    # Most uses of the last are refused, as documented.
    "views": (*_TENSORS[:-1] * 3, _TENSORS[-1]),
}
