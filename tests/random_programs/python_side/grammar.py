"""The forms from which scripts are written: Python with holes.

`$name` is filled with one of the forms under that name, from `COMMON` or from the script's themes. In one form, `$t`
is a new name and `$i` a new loop counter. `$block` and `$loop` stand for statements, and in `$loop` the counter is in
scope. What precedes a line `---` is defined at the top of the script. A form is used only where the variables that it
mentions are in scope.
"""

# The compiled function's arguments: four short fractions, and an int from 0 to 5. It gets the others that it uses.
ARGUMENTS = {
    "x": "$first",
    "n": "ms.Tensor($small)",
    "option": "$constant",
    "pixels": "ms.Tensor([$small, $byte], ms.uint8)",
    "half": "ms.Tensor($small / 4, ms.float16)",
    "tiny": "ms.Tensor($small * 20, ms.int8)",
    "wide": "ms.Tensor(2 ** 24 + $small, ms.int64)",
    "key": "ms.Tensor(np.uint64(2 ** 63 - 2 + $small))",
}
# Its variables, all of which it returns. Statements add to them, so that no value goes unused.
LOCALS = {"y": "x * 1", "count": "0", "total": "0"}

COMMON = {
    "small": ("0", "1", "2", "3", "4", "5"),
    "byte": ("7", "100", "201", "255"),
    "int_constant": ("1", "2", "3", "5", "7", "-1", "-4", "0"),
    "float_constant": ("0.5", "1.5", "-0.25", "2.0", "0.75"),
    "constant": ("$int_constant", "$int_constant", "$float_constant", "$float_constant", "True"),
    "quarter": ("0.25", "1.0", "-0.5", "2.5", "-3.0", "0.0", "4.0", "-1.25"),
    "data": ("ms.Tensor([$quarter, $quarter, $quarter, $quarter])",),
    # Loops of more than 8 iterations are rolled.
    "trips": ("2", "3", "9", "12"),
    "slot": ("0", "1", "-1", "2", "$int % 3"),
    "view": ("[1:]", "[:8]", "[::2]", "[::-1]", ".reshape(-1, 2)"),
    "int": (
        *("$int_constant", "$int_constant", "int(n)", "n.item()", "(count % 7)", "$counter", "$counter"),
        *("($int + $int)", "($int - $int)", "($int * $int_constant)", "($int // 2)", "($int % 3)"),
        *("min($int, $int)", "($int if $condition else $int)", "int($condition)"),
    ),
    "float": ("$float_constant", "float(x[$small % 4])", "x.sum().item()", "($int / 4)", "($float + $number)"),
    "number": ("$int", "$int", "$float", "$float", "option", "($number + $number)", "($number * $constant)"),
    "condition": (
        *("x.sum() > 0", "x[0] < 0.3", "n > 2", "n % 2 == 0", "x.max() > 100", "$int > 1", "$number < 0.3"),
        *("$counter % 2 == 0", "not $condition", "($condition and $condition)", "($condition or $condition)"),
    ),
    "vector": ("x", "x * $number", "(x + $number)", "y * 0.5", "ms.ops.relu(x - $number)", "$data"),
    "text": ("'step;'", 'f"{ $int };"', 'f"{ $number:.3f};"', "str($int)", "'%d;' % $int", "f'{float(x[0])}'"),
    "statement": ("y = y + $vector", "count += $int", "total += $number", "total = total * 0.5 + $number"),
    "compound": (
        *("if $condition:\n    $block", "if $condition:\n    $block", "if $condition:\n    $block\nelse:\n    $block"),
        *("for $i in range($trips):\n    $loop", "for $i in range($trips):\n    $loop"),
        *("for $i in range(n):\n    $loop", "$i = 0\nwhile $i < n:\n    $i += 1\n    $loop"),
        *("if $condition:\n    $statement\n    $departure", "if $condition:\n    $block"),
    ),
    "departure": ("return y, count, total", "break", "continue"),
    # Ways to reach an expression, `$inner`, through other code.
    "indirect": (
        "(lambda: $inner)()",
        "[$inner for _ in range(2)][1]",
        "sum($inner for _ in range(2))",
        "def $t(x, n):\n    return $inner\n---\n$t(x, n)",
        "def $t():\n    yield $inner\n---\nsum($t())",
        "class $t:\n    @property\n    def value(self):\n        return $inner\n---\n$t().value",
        "def $t(_):\n    return $inner\n---\nmax(map($t, range(2)))",
        "def $t(a, b):\n    return a + $inner\n---\nfunctools.reduce($t, [1, 2])",
        "def $t(x, n):\n    return $inner\n---\nfunctools.partial($t, x)(n)",
    ),
}

_NUMBERS = {
    "big": ("sys.maxsize", "(2 ** 62)", "(-2 ** 63)", "(2 ** 53 + 1)", "(2 ** 31)", "(2 ** 63 - 3)", "(2 ** 64)"),
    "large": (
        *("($big + $int)", "($big - $int)", "($big * $int)", "-($big + $int)", "abs($big - $int)", "key.item()"),
        *("($int << 60 + $small)", "($int ** (20 + $small))", "($big if $condition else $int)", "int(wide)"),
        *("(($big + $int) // $int_constant)", "int($float * 2.0 ** 62)"),
    ),
    "int": (
        *("($large % 10)", "($large >> 60)", "int($large > $large)", "int($large == float($large))", "round($float)"),
        *("math.floor($float)", "int($float)", "divmod($int, -3)[1]", "($int & 6)", "(~$int)", "pow($int, 2, 5)"),
        *("int(isinstance($number, int))", "int(key > $int)", "(bool($condition) + bool($condition))"),
    ),
    "float": (
        *("(10 ** -($int % 4 + 1))", "($float // 0.5)", "($float % -0.75)", "math.sqrt(abs($number))"),
        *("($large / 2 ** 60)", "round($float, 1)", "(1 / $int)"),
    ),
    "number": (
        *("($int if $condition else $float)", "(bool($condition) if $condition else $number)", "(2 ** -($int % 3))"),
        *("max($int, $float)", "($int or $float)", "abs($number)"),
    ),
    "narrow": ("pixels.max()", "pixels[0]", "half", "tiny", "wide", "x[0]"),
    "unfit": ("-1", "1000", "1e-8", "0.1", "16777217", "70000.0", "True", "$number"),
    "statement": (
        "total += $large % 1000",
        "count = (count + $large) % 1009",
        "$t = $unfit\nif $condition:\n    $t = $narrow\ntotal += float($t)",
        "$t = $narrow if $condition else $unfit\ny = y + x * $t",
        "$t = $unfit\nfor $i in range(n):\n    $t = $narrow\ntotal += float($t)",
        "count += int($narrow * ($int_constant if $condition else $float_constant))",
        "$t = 1 if $condition else 0.5\ncount += len(f'{$t}')",
        "$t = $big\nfor $i in range($trips):\n    if $condition:\n        $t = min($t, $i)\ncount += ($t + 1) % 10",
        "$t = 1\nfor $i in range($trips):\n    $t = $t * 100 + $int\ncount += $t % 7",
        "for $i in range($trips):\n    y = y + 10 ** -$i",
        "for $i in range(-2, $trips):\n    total += 2 ** $i",
        # No data reaches a variable named `exact`, so no overflow of it is excused.
        "exact = 1\nfor $i in range(1, 26):\n    exact *= $i\n    y = y + x / float(exact)",
        "for exact in range(60, 70):\n    y = y + x * (1 / 2 ** exact)",
    ),
}

_CALLBACKS = {
    "float": (
        *("float(np.median(x.asnumpy()))", "float(np.sort(x.asnumpy())[$slot])", "statistics.fmean(x.tolist())"),
        *("float(np.interp($number, [0, 4], [1, 3]))", "float(fractions.Fraction($int, 4))"),
    ),
    "int": ("int(np.argmax(x.asnumpy()))", "len(str(x.asnumpy().tolist()))", "len(np.unique(x.asnumpy()))"),
    "number": ("json.loads('1' if $condition else '0.5')", "statistics.median([$int, $number, 2])"),
    "vector": ("ms.Tensor(np.sort(x.asnumpy()))", "ms.Tensor(np.cumsum((x + $int).asnumpy()))"),
    "statement": (
        # Python never inverts a singular matrix here.
        "if x[0] != x[1]:\n    total += float(np.linalg.inv(np.array([[1, 1], x.asnumpy()[:2]]))[0, 0])",
        "if n > 0:\n    total += float(fractions.Fraction(1, int(n)))",
    ),
}

_CLOSURES = {
    "int": (
        *("[lambda: $i for $i in range(3)][0]()", "(lambda a, *b, c=2: a + len(b) * c)($int, *[1, 2])"),
        *("sum(1 for $t in x if $t > 0.3)", "int(any($t > 2 for $t in x))", "len([$t for $t in x if $t < 0.3])"),
        *("sorted(range(3), key=lambda at: float(x[at]))[0]", "max(range(4), key=lambda at: float(x[at]))"),
        *("sum(a * b for a, b in zip(range(3), [$int, 2, 3]))", "len(list(filter(None, [$int, 0, 1])))"),
        *("{$t: $t + $int for $t in range(3)}[2]", "(($t := $int) + $t)", "sum(itertools.accumulate([1, $int]))"),
        "def $t(value, seen=[]):\n    seen.append(value)\n    return len(seen)\n---\n$t($int)",
        "def $t(depth):\n    return 1 if depth <= 0 else depth + $t(depth - 1)\n---\n$t($int % 4)",
        """\
def $t_counted(function):
    @functools.wraps(function)
    def wrapper(value):
        wrapper.calls += 1
        return function(value) + wrapper.calls
    wrapper.calls = 0
    return wrapper
@$t_counted
def $t(value):
    return value * 2
---
$t($int)""",
    ),
    "statement": (
        "def $t():\n    nonlocal y, count, total\n    $statement\nif $condition:\n    $t()\n$t()",
        "def $t(step):\n    nonlocal count\n    count += step\n    return count > 3\n"
        "total += any(map($t, [1, $int, 2]))",
        "$t = lambda: count\ncount += $int\ntotal += $t()",
        "$t = (lambda: $number) if $condition else (lambda: $number)\ntotal += $t()",
        "$t = (count + $i for $i in range(3))\ncount += $int\ntotal += sum($t)",
        "def $t():\n    nonlocal count\n    for $i in range($trips):\n        count += 1\n        yield $i\n"
        "for $t_item in $t():\n    total += count * $t_item\n    if $condition:\n        break",
        "def $t():\n    yield $vector\n    yield from (x, y)\ny = sum($t()) * 0.25",
        "def $t():\n    got = yield 1\n    yield got * 2\n$t_run = $t()\nnext($t_run)\ntotal += $t_run.send($number)",
        "$t_log = io.StringIO()\ndef $t():\n    for step in range(3):\n        $t_log.write(str(step))\n"
        "        yield step\n---\nfor $i in $t():\n    $t_log.write($text)",
        "$t, *$t_rest = $int, $number, $int\ncount += $t + len($t_rest)",
    ),
    "compound": (
        "match $int % 3:\n    case 0:\n        $block\n    case 1 if $condition:\n        $statement",
        "for $i in range($trips):\n    $loop\nelse:\n    $statement",
        "for $i, $t in enumerate(x):\n    total += float($t)\n    $loop",
    ),
}

_CLEANUP = {
    "risk": (
        *("total += float(x[n])", "y = y + x[n + $int_constant]", "count += 6 // ($int % 3)", "count += [1, 2, 3][n]"),
        *("if $condition:\n    raise ValueError('bad')", "if $condition:\n    raise KeyError($int)"),
        *("assert $condition", "total += math.sqrt(float(x[0]))", "count += {0: 1, 1: 5}[$small % 3]"),
        "total += float(np.linalg.inv(np.diag(x.asnumpy()))[0, 0])",
        *("count += int('12a'[:$small % 3 + 1])", "if n == $small:\n    sys.exit(3)"),
    ),
    "risky": ("$risk", "$statement\n$risk", "$risk\n$statement", "$block", "$block"),
    "error": ("IndexError", "ValueError", "ArithmeticError", "Exception", "LookupError", "(KeyError, AssertionError)"),
    "compound": (
        "try:\n    $risky\nexcept $error:\n    $block",
        "try:\n    $risky\nfinally:\n    $statement",
        "try:\n    $risky\nexcept $error:\n    $statement\n    raise",
        "try:\n    $risky\nexcept $error:\n    $statement\nelse:\n    $statement\nfinally:\n    $statement",
        "try:\n    $risky\nexcept $error as $t:\n    count += len(type($t).__name__)",
        "try:\n    if $condition:\n        $departure\n    $statement\nfinally:\n    $statement",
        "with contextlib.ExitStack() as $t:\n    $t.callback(print, 'closed')\n    $risky",
        "with contextlib.suppress($error):\n    $risky",
        "with contextlib.nullcontext():\n    $risky",
        "$t = io.StringIO()\n---\nwith contextlib.redirect_stdout($t):\n    print($text)\n    $risky",
        "with np.errstate(divide='raise'):\n    total += float(np.reciprocal(x.asnumpy())[0] > 1)",
        """\
$t_log = io.StringIO()
@contextlib.contextmanager
def $t():
    $t_log.write('<')
    try:
        yield 2
    finally:
        $t_log.write('>')
---
with $t() as $i:
    count += $i
    $risky""",
        """\
class $t:
    depth = exits = 0
    def __enter__(self):
        $t.depth += 1
    def __exit__(self, kind, error, traceback):
        $t.depth -= 1
        $t.exits += 1
        return kind is ValueError
---
with $t():
    count += $t.depth
    $risky""",
    ),
    "statement": ("$risk",),
}

THEMES = {
    "containers": {},
    "objects": {},
    "closures": _CLOSURES,
    "numbers": _NUMBERS,
    "callbacks": _CALLBACKS,
    "effects": {"statement": ("print($text)",)},
    "cleanup": _CLEANUP,
    "views": {"statement": ("x[$slot] = $quarter", "$t = y[1:]\n$t[0] += $number")},
}

# For scripts whose threads share this state. The updates commute, so their order does not show.
SHARED_STATE = """\
weight = ms.Parameter(ms.ops.zeros(4), name='weight')
grid = ms.ops.zeros((3, 4))
stats = types.SimpleNamespace(calls=0)
table = {'calls': 0}
history = []
log = io.StringIO()"""
THREADS = {
    "update": (
        *("ms.ops.assign_add(weight, x)", "ms.ops.assign(weight, weight - $int)", "weight[$slot] += 1"),
        *("grid[$slot] += x", "stats.calls += 1", "stats.calls += $int", "table['calls'] += $int"),
        *("history.append(1)", "log.write('.')"),
    ),
    "updates": (
        *("$update", "$update", "$update\n$updates", "if $condition:\n    $updates"),
        *("for _ in range($trips):\n    $update", "for _ in range(n):\n    $update"),
    ),
}
