"""Cases for elementwise and special functions, reductions, scans and statistics."""

import math

import numpy as np

import mscc as ms
from support.cases.table import (
    COLUMNS,
    CUBE,
    DIVISORS,
    INTS,
    MASK,
    POSITIVE,
    ROW,
    SPECIAL,
    TIES,
    UNIT,
    VECTOR,
    Table,
    X,
    Y,
    by_element,
    sigmoid,
)

CORE, CASES = Table(), Table()
case = CASES.add
GAPS = np.float32([[3, np.nan, 1, 2], [5, 7, 4, 6]])
EULER = 0.5772156649015329


def single(x):
    return np.asarray(x, np.float32)


def formula_cases():
    for name in "deg2rad rad2deg positive real conj rint sinc signbit isreal imag".split():
        case(name, getattr(np, name)(3 * X), 3 * X)
    for name in ("isposinf", "isneginf", "nan_to_num"):
        case(name, getattr(np, name)(SPECIAL), SPECIAL)
    for name in "copysign hypot logaddexp logaddexp2 fmax fmin heaviside".split():
        case(name, getattr(np, name)(X, ROW), X, ROW)
    for name in ("fmax", "fmin", "logaddexp", "hypot"):
        pairs = np.meshgrid(SPECIAL, SPECIAL)
        with np.errstate(invalid="ignore"):
            case(name, getattr(np, name)(*pairs), *pairs)
    for name in ("gcd", "lcm"):
        case(name, getattr(np, name)(TIES * 4, INTS * 6), TIES * 4, INTS * 6)
    case("gcd", np.int64(1), np.array(4660046610375530309), np.array(7540113804746346429))
    case("asinh", np.arcsinh(X), X)
    case("acosh", np.arccosh(POSITIVE + 1), POSITIVE + 1)
    case("signbit", np.array([False, True]), single([0, -0.0]))
    case("ldexp", np.ldexp(ROW, INTS), ROW, INTS)
    case("float_power", np.float_power(POSITIVE, Y), POSITIVE, Y)
    case("truncate_div", np.int32([3, -3, 3, -3]), INTS, 2)
    case("squared_difference", (X - ROW) ** 2, X, ROW)
    case("div_no_nan", np.where(MASK, Y, 0), Y, MASK)
    case("mul_no_nan", single([1, 0, 0, -np.inf]), SPECIAL, np.int32([1, 0, 0, 2]))
    case("xdivy", single([0, 2]), np.int32([0, 4]), np.int32([0, 2]))
    case("xdivy", X / POSITIVE, X, POSITIVE)
    case("xlogy", single([0, 2 * math.log(3)]), np.int32([0, 2]), np.int32([0, 3]))
    case("xlogy", X * np.log(POSITIVE), X, POSITIVE)
    case("addcmul", X + 2 * Y * ROW, X, Y, ROW, 2)
    case("addcdiv", X + 2 * Y / POSITIVE, X, Y, POSITIVE, 2)
    case("nan_to_num", single([1, 2, 3, 4]), SPECIAL, 2, 3, 4)
    case("approximate_equal", abs(X - Y) < 1, X, Y, 1)
    case("eps", np.full(4, 2**-23, np.float32), ROW)
    case("clip_by_value", X.clip(-0.5, 0.25), X, -0.5, 0.25)
    case("logit", np.log(UNIT.clip(0.3, 0.7) / (1 - UNIT.clip(0.3, 0.7))), UNIT, 0.3)
    for name, dtype in {"byte": "u1", "short": "i2", "bfloat16": ms.bfloat16.numpy}.items():
        case(f"Tensor.{name}", TIES.astype(dtype), TIES)
    case("Tensor.type", INTS.astype(np.int8), INTS, ms.int8)
    case("Tensor.to", INTS.astype(bool), INTS, MASK)
    case("mixed_precision_cast", (X.astype(np.float64), INTS), ms.float64, (X, INTS))


def special_cases():
    points = single([-2.5, -0.3, 0.2, 1, 2, 7.5, 40])
    case("lgamma", by_element(math.lgamma, points), points)
    case("digamma", single([-EULER, 1.5 - EULER, 2 - EULER - math.log(4)]), single([1, 3, -0.5]))
    case("erfinv", single([-2, -0.1, 0, 0.7]), single([math.erf(x) for x in (-2, -0.1, 0, 0.7)]))
    halves = by_element(math.lgamma, POSITIVE + 1) + by_element(math.lgamma, POSITIVE + 0.5)
    case("mvlgamma", halves + single(math.log(math.pi) / 2), POSITIVE + 1, 2)
    case("zeta", single([math.pi**2 / 6, math.pi**4 / 90 - 1]), single([2, 4]), single([1, 2]))
    case("polygamma", single([math.pi**2 / 6, math.pi**2 / 2 + 4 + 4 / 9]), 1, single([1, -1.5]))
    # The Bessel functions are means of exp(x cos t) cos(n t).
    x, angles = np.float64([0.125, -3, 19, -22]), np.linspace(0, math.pi, 200, endpoint=False) + math.pi / 400
    for order in (0, 1):
        integral = (np.exp(x[:, None] * np.cos(angles)) * np.cos(order * angles)).mean(1)
        case(f"bessel_i{order}e", single(integral * np.exp(-abs(x))), single(x))
    case("bessel_i1", single(integral), single(x))


def scan_cases():
    with_zero = np.where(MASK, Y, 0)
    case("cumprod", with_zero.cumprod(1), with_zero, 1)
    case("cumprod", INTS.cumprod(dtype=np.int64), INTS, 0)
    case("CumProd", (POSITIVE[::-1].cumprod(0)[::-1] / POSITIVE), POSITIVE, 0, exclusive=True, reverse=True)
    case("logcumsumexp", np.logaddexp.accumulate(100 * X, 1), 100 * X, 1)
    case("cummax", (np.maximum.accumulate(TIES, 1), np.int64([[0, 1, 2, 2], [0, 1, 1, 1]])), TIES, 1)
    case("cummin", (np.minimum.accumulate(X), np.int32([X[: end + 1].argmin(0) for end in range(3)])), X, 0)
    case("cummax", (single([1, np.nan, np.nan, np.nan]), np.int64([0, 1, 1, 1])), SPECIAL, 0)
    case("diff", np.diff(X, 2, 0, Y), X, 2, 0, Y)
    case("trapz", ((X[:, 1:] + X[:, :-1]) / 2 * np.diff(ROW)).sum(1), X, ROW)


def statistics_cases():
    for name in ("var", "std"):
        spread = getattr(np, name)
        case(f"Tensor.{name}", spread(X, 1), X, 1)
        case(f"Tensor.{name}", spread(X, 1, ddof=1, keepdims=True), X, dim=1, keepdim=True)
        case(f"{name}_mean", (spread(X, 0, ddof=1), X.mean(0)), X, 0, 1)
    for name in ("max", "min"):
        values, positions = getattr(X, name)(1), getattr(X, f"arg{name}")(1)
        case(f"Tensor.arg{name}_with_value", (values, positions), X, 1)
        case(f"Arg{name.title()}WithValue", (positions, values), X, axis=1)
        case(f"Tensor.{name}", getattr(Y, name)(0, initial=0.25, where=MASK), Y, 0, initial=0.25, where=MASK.tolist())
    case("ReduceStd", (X.std(1, ddof=1), X.mean(1)), X, axis=1)
    case("aminmax", (X.min(0), X.max(0)), X)
    case("Tensor.ptp", np.ptp(X, 1), X, 1)
    case("nansum", np.nansum(GAPS, 1), GAPS, 1)
    case("nanmean", np.nanmean(GAPS, 0), GAPS, 0)
    case("median", (np.median(X, 0), X.argsort(0)[1]), X, 0)
    case("median", (single([np.nan, 5]), np.int64([1, 0])), GAPS)
    case("nanmedian", (single([[2], [5]]), np.int64([[3], [0]])), GAPS, 1, True)
    case("Median", (np.sort(X, None)[5], np.int64(0)), X, global_median=True)
    case("kthvalue", (np.sort(X)[:, 2], X.argsort()[:, 2]), X, 3)
    case("quantile", single(np.quantile(CUBE, [0.1, 0.6], 1, keepdims=True)), CUBE, single([0.1, 0.6]), 1, True)
    case("quantile", single([np.nan, 7]), GAPS, 1.0, 1)
    case("nanquantile", np.nanquantile(GAPS, 0.3), GAPS, 0.3)
    weights = {"fweights": [1, 2, 1, 3], "aweights": [0.5, 1, 2, 1]}
    case("cov", single(np.cov(X, **weights)), X, **weights)
    case("Tensor.allclose", False, X, Y)
    case("EqualCount", np.int32([2]), INTS, 7)
    case("CountNonZero", np.int64([4, 2]), TIES, dims=1)
    case("SquareSumAll", ((X * X).sum(), (Y * Y).sum()), X, Y)
    case("Tensor.sum_to_size", CUBE.sum((0, 2))[:, None], CUBE, 3, 1)


def creation_cases():
    for name, window in {"hann": np.hanning, "hamming": np.hamming, "blackman": np.blackman}.items():
        case(f"{name}_window", single(window(6)[:5]), 5)
    case("bartlett_window", single(np.bartlett(5)), 5, False)
    case("logspace", single([1, 2, 4]), 0, 2, 3, 2)
    case("range", np.int64([1, 3]), 1, 5, 2)
    case("Tensor.new_full", np.int32([3, 3]), INTS, 2, 3)
    for name in ("fills", "Tensor.fill"):
        case(name, np.full_like(INTS, 3), INTS, 3)
    case("tuple_to_array", np.int32([1, 2]), (1, 2))
    case("dyn_shape", np.int64([3, 4]), X)
    case("vander", single(np.vander(VECTOR, 4)), VECTOR, 4)
    for name in ("tril_indices", "triu_indices"):
        case(name, np.int64(getattr(np, name)(3, 1, 4)), 3, 4, 1)


def complex_cases():
    z = (X + 1j * Y).astype(np.complex64)
    pairs = np.stack([X, Y], -1)
    case("angle", np.angle(z), z)
    case("ComplexAbs", abs(z), z)
    case("complex", z, X, Y)
    case("polar", (POSITIVE * np.exp(1j * Y)).astype(np.complex64), POSITIVE, Y)
    case("view_as_real", pairs, z)
    case("view_as_complex", z, pairs)
    case("vdot", np.asarray(np.vdot(z, z[::-1])), z, z[::-1].copy())
    case("ConjugateTranspose", z.conj().T, z, (1, 0))
    case("Tensor.cfloat", X.astype(np.complex64), X)
    case("Tensor.cdouble", z.astype(np.complex128), z)


def question_cases():
    for name in ("is_tensor", "is_floating_point", "Tensor.is_signed", "Tensor.is_contiguous"):
        case(name, True, X)
    for name in ("is_sequence_value_unknown", "is_sequence_shape_unknown", "is_dynamic_sequence_element_unknown"):
        case(name, False, (1, 2))
    case("is_complex", False, X)
    case("is_nonzero", True, INTS[:1])
    case("isconstant", True, (1, 2))
    case("Tensor.value", X, X)
    case("Tensor.stride", [12, 4, 1], CUBE)
    case("Tensor.set_const_arg", X, X)
    case("Tensor.hooks", [], X)


formula_cases()
special_cases()
scan_cases()
statistics_cases()
creation_cases()
complex_cases()
question_cases()


def core_elementwise_cases(case):
    for name in "exp expm1 tanh sin cos sinh cosh exp2 square abs sign floor ceil trunc round".split():
        case(name, getattr(np, name)(X), X)
    for name in "sqrt log log1p log2 log10 reciprocal tan".split():
        case(name, getattr(np, name)(UNIT), UNIT)
    for name in ("sin", "cos", "tan", "tanh"):
        case(f"a{name}", getattr(np, f"arc{name}")(UNIT), UNIT)
    for name in ("isnan", "isinf", "isfinite"):
        case(name, getattr(np, name)(SPECIAL), SPECIAL)
    for name in "add maximum minimum true_divide equal not_equal less less_equal greater greater_equal".split():
        case(name, getattr(np, name)(X, ROW), X, ROW)
    for name in "floor_divide remainder fmod bitwise_and bitwise_or bitwise_xor".split():
        case(name, getattr(np, name)(INTS, DIVISORS), INTS, DIVISORS)
    for name in ("logical_and", "logical_or", "logical_xor"):
        case(name, getattr(np, name)(MASK, Y > 0), MASK, Y > 0)
    for name, dtype in {"bool": "?", "int": "i4", "long": "i8", "half": "f2", "float": "f4", "double": "f8"}.items():
        case(f"Tensor.{name}", (3 * X).astype(dtype), 3 * X)
    case("sigmoid", sigmoid(X), X)
    case("erf", by_element(math.erf, X), X)
    case("erfc", by_element(math.erfc, X), X)
    case("bessel_i0", np.i0(np.float32([0.1, -3, 19, 22])), np.float32([0.1, -3, 19, 22]))
    case("rsqrt", POSITIVE**-0.5, POSITIVE)
    case("neg", -X, X)
    case("frac", np.modf(3 * X)[0], 3 * X)
    case("logical_not", ~MASK, MASK)
    case("bitwise_not", ~INTS, INTS)
    case("bitwise_left_shift", INTS << 2, INTS, 2)
    case("bitwise_right_shift", INTS >> 1, INTS, 1)
    case("population_count", np.uint8([3, 30, 3, 30]), INTS)
    case("mul", X * ROW, X, ROW)
    case("sub", X - 2 * Y, X, Y, alpha=2)
    case("div", X / POSITIVE, X, POSITIVE)
    case("div", np.int32([3, -3, -3, 3]), INTS, DIVISORS, rounding_mode="trunc")
    case("Div", np.float32([3.5, -3.5, -3.5, 3]), INTS, DIVISORS)
    case("RealDiv", np.int32([3, -3, -3, 3]), INTS, DIVISORS)
    case("pow", POSITIVE**Y, POSITIVE, Y)
    case("atan2", np.arctan2(X, Y), X, Y)
    case("where", np.where(MASK, X, ROW), MASK, X, ROW)
    case("Tensor.where", np.where(MASK, X, Y), X, MASK, Y)
    case("masked_fill", np.where(MASK, np.float32(9), Y), Y, MASK, 9)
    case("clamp", X.clip(-0.5, 0.25), X, -0.5, 0.25)
    case("lerp", X + UNIT * (Y - X), X, Y, UNIT)
    case("isclose", np.array([True, False, True, False]), SPECIAL, np.abs(SPECIAL) * np.float32(1 + 1e-6))
    case("cast", np.int32([7, -7, 7, -6]), INTS * np.float32(1.1), ms.int32)
    case("Tensor.astype", INTS.astype(np.int8), INTS, "int8")
    case("type_as", INTS.astype(np.int64), INTS, COLUMNS)


def core_reduction_cases(case):
    for name in ("sum", "prod", "mean", "amax", "amin", "var", "std"):
        case(name, getattr(np, name)(CUBE, 1), CUBE, 1)
        case(name, getattr(np, name)(X), X)
    for name in ("max", "min"):
        case(name, (getattr(X, name)(0), getattr(X, f"arg{name}")(0)), X, 0)
        case(f"Tensor.{name}", getattr(X, name)(1, keepdims=True), X, axis=1, keepdims=True)
        position = np.int64 if name == "max" else np.int32
        for args in [(CUBE, 1), (X,), (TIES, 1)]:
            case(f"arg{name}", position(getattr(np, f"arg{name}")(*args)), *args)
        case(f"arg{name}", position(1), SPECIAL)
        case(f"Arg{name}", getattr(X, f"arg{name}")(0).astype(np.int32), X, axis=0)
    case("sum", MASK.sum(), MASK)
    case("Tensor.sum", CUBE.sum((0, 2), keepdims=True), CUBE, dim=(0, 2), keepdim=True)
    case("reduce_sum", np.int8([44]), np.int8([100, 100, 100]), 0, True)
    case("reduce_prod", X.prod(0), X, 0)
    case("mean", np.int32(1), TIES)
    case("var", X.var(0, ddof=1), X, 0, 1)
    case("all", MASK.all(0), MASK, 0)
    case("any", MASK.any(1), MASK, 1)
    case("count_nonzero", np.int32([4, 2]), TIES, 1)
    case("logsumexp", np.log(np.exp(X).sum(1)), X, 1)
    case("logsumexp", np.float32([-np.inf, 1000 + math.log(2)]), np.float32([[-np.inf] * 2, [1000] * 2]), 1)
    case("cumsum", X[::-1].cumsum(0)[::-1] - X, X, 0, exclusive=True, reverse=True)
    case("Tensor.cumsum", CUBE.cumsum(1), CUBE, 1)


core_elementwise_cases(CORE.add)
core_reduction_cases(CORE.add)
