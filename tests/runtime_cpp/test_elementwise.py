"""The runtime's elementwise operations against NumPy, as scalars and at each lane count."""

import io
import math
import subprocess
from pathlib import Path

import numpy as np
import pytest

SOURCE = Path(__file__).with_suffix(".cpp")
INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
TYPES = ["bool", *INTEGERS, "float16", "float32", "float64"]
ULP_LIMIT = 4
SANITIZE = ("-O0", "-fsanitize=undefined,float-cast-overflow", "-fsanitize-undefined-trap-on-error")

# The host's build covers every type. To keep compile time down, the others cover one type of each kind.
BUILDS = {"host": (), "baseline": ("-DSMOKE",), "clang": ("-DSMOKE",), "aarch64": ("-DSMOKE",)}
SMOKE_TYPES = {"bool", "int8", "uint16", "int32", "float16", "float32", "float64"}

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def on_every_build(types):
    cases = [
        pytest.param(name, dtype, marks=pytest.mark.slow if name in ("clang", "aarch64") else [])
        for name in BUILDS
        for dtype in types
        if dtype in SMOKE_TYPES or not BUILDS[name]
    ]
    return pytest.mark.parametrize(("level", "dtype"), cases, indirect=["level"])


def execute(command, group, a, b):
    """Gives (operation, lanes, bytes) for each result."""
    done = subprocess.run(
        [*command, group, a.dtype.name, str(a.size)], input=a.tobytes() + b.tobytes(), capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()
    stream, records = io.BytesIO(done.stdout), []
    while header := stream.readline():
        name, lanes, length = header.decode().split()
        records.append((name, int(lanes), stream.read(int(length))))
    return records


@pytest.fixture
def run(build_native, level):
    program = build_native(SOURCE, level, shared=False, extra_flags=BUILDS[level.name])
    return lambda group, a, b: execute([*level.runner, program], group, a, b)


def special_values(dtype):
    if dtype == "bool":
        return np.array([False, True])
    if dtype in INTEGERS:
        info = np.iinfo(dtype)
        values = [*range(-4, 10), 15, 16, 31, 32, 33, 63, 64, 65, -11, 100, info.min, info.min + 1, info.max]
        return np.array([value % 2**64 for value in values], np.uint64).astype(dtype)
    info = np.finfo(dtype)
    values = [0, 0.1, 0.49999997, 0.5, 1, 1.5, 2, 2.5, 5.5, 127.5, 255.5, 65504, 65519.99, 65520, 2**23 + 1, np.inf]
    values += [2.0**power for power in (-25, 7, 8, 15, 16, 31, 32, 52, 63, 64)]
    values = np.array([*values, np.nan, info.max, info.tiny, info.smallest_subnormal]).astype(dtype)
    return np.concatenate([values, -values])


def operands(dtype):
    """Every pair of special values, then random bit patterns and ordinary numbers."""
    random = np.random.default_rng(0)
    if dtype == "float16":
        extra = np.arange(2**16, dtype=np.uint16).view(dtype)
    elif dtype == "bool":
        extra = random.random(4096) < np.linspace(0, 1, 4096)
    else:
        extra = np.append(np.frombuffer(random.bytes(8192), dtype), random.integers(-300, 300, 1024).astype(dtype))
    if dtype in ("float32", "float64"):
        halves = np.arange(0, 0x7C00, 13, dtype=np.uint16)
        ties = (halves.view(np.float16).astype(dtype) + (halves + 1).view(np.float16)) / 2
        extra = np.concatenate([extra, ties, np.nextafter(ties, 0), -np.nextafter(ties, np.inf)])
    a, b = np.meshgrid(special_values(dtype), special_values(dtype))
    a, b = np.append(a, extra), np.append(b, random.permutation(extra))
    return whole_vectors(a), whole_vectors(b)


def whole_vectors(x):
    return np.resize(x, -(-x.size // 16) * 16)


def in_python_integers(function, *arrays, dtype):
    rows = zip(*(x.tolist() for x in arrays), strict=True)
    return np.array([function(*row) % 2**64 for row in rows], np.uint64).astype(dtype)


def expected_cast(a, dtype):
    if a.dtype.kind != "f" or dtype not in INTEGERS:
        return a.astype(dtype)
    info = np.iinfo(dtype)
    return in_python_integers(lambda x: 0 if x != x else int(min(max(x, info.min), info.max)), a, dtype=dtype)


def integer_power(base, exponent):
    return 0 if exponent < 0 and abs(base) != 1 else pow(base, abs(exponent), 2**64)


def truncated_quotient(a, b):
    return b and abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def expected_reduction(ufunc, a, lanes):
    rows = a.reshape(-1, lanes)
    while rows.shape[1] > 1:  # The documented order, which matters for floats.
        rows = ufunc(*np.split(rows, 2, axis=1))
    return np.repeat(rows, lanes)


def expected_result(name, a, b, lanes):
    if name.startswith("cast_"):
        return expected_cast(a, name.removeprefix("cast_"))
    if name.startswith("reduce_"):
        return expected_reduction(getattr(np, name.removeprefix("reduce_")), a, lanes)
    if name == "select":
        return np.where(a < b, a, b)
    if name == "round_to_half":
        return a.astype(np.float16).astype(np.float32)
    if name in ("power", "trunc_divide") and a.dtype.kind != "f":
        return in_python_integers(integer_power if name == "power" else truncated_quotient, a, b, dtype=a.dtype)
    if name == "power":
        return np.power(a.astype(np.float64), b).astype(a.dtype)
    aliases = {"round": "rint", "shift_left": "left_shift", "shift_right": "right_shift", "bitwise_not": "invert"}
    ufunc = getattr(np, aliases.get(name, name))
    return ufunc(*(a, b)[: ufunc.nin])


def differs(got, expected):
    """Tells -0 from +0, but not one NaN from another."""
    return ((got != expected) | (np.signbit(got) != np.signbit(expected))) & ~(np.isnan(got) & np.isnan(expected))


def ulp_error(got, exact):
    """In units of the spacing at the exact answer. NaN and the sign, even of zero, must be right."""
    rounded = exact.astype(got.dtype)
    info = np.finfo(got.dtype)
    exponent = np.where(exact == 0, info.minexp, np.maximum(np.frexp(exact)[1] - 1, info.minexp))
    error = np.abs(got - exact) / np.ldexp(1.0, exponent - info.nmant)
    error = np.where(np.isfinite(rounded), error, np.where(differs(got, rounded), np.inf, 0))
    return np.where(~np.isnan(exact) & (np.isnan(got) | (np.signbit(got) != np.signbit(exact))), np.inf, error)


def check_arithmetic(records, a, b):
    assert records
    for name, lanes, data in records:
        expected = expected_result(name, a, b, lanes)
        got = np.frombuffer(data, expected.dtype)
        if expected.dtype.kind != "f":
            wrong = got.view(f"u{got.itemsize}") != expected.view(f"u{got.itemsize}")
        elif name == "power":
            wrong = ulp_error(got, expected.astype(np.float64)) > ULP_LIMIT
        elif name.endswith(("maximum", "minimum")):
            wrong = differs(got + 0, expected + 0)  # Either zero may win.
        else:
            wrong = differs(got, expected)
        assert not wrong.any(), f"{name} at {lanes} lanes: {a[wrong]}, {b[wrong]}: {got[wrong]} != {expected[wrong]}"


@on_every_build(TYPES)
def test_arithmetic_agrees_with_numpy(run, dtype):
    a, b = operands(dtype)
    check_arithmetic(run("arithmetic", a, b), a, b)


@pytest.mark.parametrize("dtype", sorted(SMOKE_TYPES))
def test_no_operand_causes_undefined_behaviour(build_native, dtype):
    program = build_native(SOURCE, "host", shared=False, extra_flags=("-DSMOKE", *SANITIZE))
    a, b = operands(dtype)
    check_arithmetic(execute([program], "arithmetic", a, b), a, b)
    execute([program], "math", a, b)


@on_every_build(TYPES)
def test_partial_and_strided_accesses_stop_short_of_a_guard_page(run, dtype):
    values = (np.arange(1, 65) % 3 == 0 if dtype == "bool" else np.arange(1, 65)).astype(dtype)
    run("memory", values, values)


@on_every_build(["bool"])
def test_any_nonzero_byte_loads_as_true(run, dtype):
    raw = np.arange(256, dtype=np.uint8)
    records = run("arithmetic", raw.view(dtype), raw.view(dtype))
    [data] = [data for name, lanes, data in records if name == "cast_uint8" and lanes > 1]
    assert list(data) == [0] + [1] * 255


@on_every_build(["float32", "float64"])
def test_fma_rounds_once_where_the_target_has_it(run, dtype):
    step = 2.0 ** -(np.finfo(dtype).nmant - 2)
    x = np.full(16, 1 + step, dtype)
    records = run("fused", x, x)
    if not records:
        pytest.skip("this level has no FMA")
    for _, _, data in records:
        assert np.frombuffer(data, dtype).tolist() == [step * step] * 16


def exact_math(name, a, b):
    x = a.astype(np.float64)
    if name == "sigmoid":
        return np.exp(np.minimum(x, 0)) / (1 + np.exp(-np.abs(x)))
    if name in ("erf", "erfc"):
        return np.vectorize(getattr(math, name))(x)
    if name in ("atan2", "hypot"):
        return (np.arctan2 if name == "atan2" else np.hypot)(x, b.astype(np.float64))
    return getattr(np, "arc" + name[1:] if name.startswith(("asin", "acos", "atan")) else name)(x)


def math_arguments(dtype):
    """A sweep of float32 bit patterns, the range where functions bend or overflow, and the zeros of sin and cos."""
    sweep = np.arange(0, 2**32, 65521, dtype=np.uint32).view(np.float32)
    parts = [special_values(dtype), sweep, np.linspace(-110, 110, 20001), np.linspace(-4, 4, 20001)]
    parts += [np.arange(0, 90000, 7) * np.pi / 2, [88.72283, 88.72284, -103.97207, -103.97209, -0.99999994]]
    return whole_vectors(np.concatenate(parts).astype(dtype))


@pytest.mark.parametrize("group", ["math", "more_math"])
@on_every_build(["float32", "float64"])
def test_math_is_accurate_and_the_same_at_every_lane_count(run, dtype, group):
    a = math_arguments(dtype) if (group, dtype) == ("math", "float32") else operands(dtype)[0]
    b, scalar = a[::-1], {}
    for name, lanes, data in run(group, a, b):
        got = np.frombuffer(data, dtype)
        if lanes == 1:
            scalar[name] = got
            error = ulp_error(got, exact_math(name, a, b))
            assert error.max() <= ULP_LIMIT, f"{name}({a[error.argmax()]!r}) = {got[error.argmax()]!r}"
        else:
            assert not differs(got, scalar[name]).any(), f"{name} at {lanes} lanes"
    assert scalar


@on_every_build(["float32"])
def test_activations_keep_their_bounds_and_exact_points(run, dtype):
    x = whole_vectors(np.concatenate([[0, np.inf, -np.inf], np.linspace(-20, 20, 40001)]).astype(dtype))
    got = {name: np.frombuffer(data, dtype) for name, _, data in run("math", x, x)}
    exact = {"tanh": [0, 1, -1], "erf": [0, 1, -1], "sigmoid": [0.5, 1, 0], "exp": [1, np.inf, 0]}
    assert {name: got[name][:3].tolist() for name in exact} == exact
    assert all(np.nanmax(np.abs(got[name])) == 1 for name in ("tanh", "erf", "sigmoid", "cos"))


def test_avx512_builds_on_any_x86_host(build_native):
    build_native(SOURCE, "avx512", extra_flags=("-DSMOKE", "-O0"))
