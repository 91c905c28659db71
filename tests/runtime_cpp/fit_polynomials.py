"""Fits the polynomials of the math functions, and prints `runtime_cpp/mscc/math/fits.h`. It needs mpmath.

Each is a weighted minimax fit on Chebyshev nodes, by Lawson's iteration, with the fewest terms that reach its accuracy.
The coefficients are rounded one at a time, lowest first, and the rest are fitted again.
"""

import itertools
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import mpmath as mp
import numpy as np

mp.mp.dps = 50
NODES = 160


@dataclass
class Fit:
    """`weight(x)` turns an error of the polynomial into the relative error of the function that uses it."""

    name: str
    meaning: str
    function: Callable
    weight: Callable
    interval: tuple[float, float]
    bits: float
    is_single: bool = False
    # If set, it has so many terms, whatever their accuracy.
    terms: int = 0


def minimax(nodes, weights, targets, first: int, count: int):
    """Returns the coefficients of `count` powers from the `first` on, and the largest weighted error."""
    middle, radius = (nodes[0] + nodes[-1]) / 2, (nodes[0] - nodes[-1]) / 2
    # Row j holds Chebyshev's polynomial j on the interval, in powers of x.
    rows = [np.array([mp.mpf(1), *[0] * count]), np.array([-middle / radius, 1 / radius, *[0] * (count - 1)])]
    while len(rows) < count:
        rows.append(2 * (np.roll(rows[-1], 1) - rows[-1] * middle) / radius - rows[-2])
    powers = nodes**first
    basis = np.polynomial.chebyshev.chebvander(((nodes - middle) / radius).astype(float), count - 1)
    basis *= (weights * powers).astype(float)[:, None]
    coefficients, errors = np.zeros(count, object), (targets * weights).astype(float)
    # Iterative refinement: each correction is solved in float64, from residuals in full precision.
    for iterations in (1, 30):
        emphasis = np.ones(len(nodes))
        for _ in range(iterations):
            scale = np.sqrt(emphasis / emphasis.max())
            correction = np.linalg.lstsq(basis * scale[:, None], errors * scale, rcond=1e-17)[0]
            emphasis *= np.abs(errors - basis @ correction) / np.abs(errors).max() + 1e-9
        coefficients = coefficients + correction.astype(object) @ np.array(rows)[:count, :count]
        errors = ((targets - powers * np.polyval(coefficients[::-1], nodes)) * weights).astype(float)
    return coefficients, np.abs(errors).max()


def coefficients_of(fit: Fit) -> list[str]:
    low, high = map(mp.mpf, fit.interval)
    nodes = np.array([(low + high + (high - low) * mp.cospi((k + 0.5) / NODES)) / 2 for k in range(NODES)])
    targets, weights = np.array([fit.function(x) for x in nodes]), np.array([mp.mpf(fit.weight(x)) for x in nodes])
    count = fit.terms or 2
    while not fit.terms and (missing := fit.bits + np.log2(minimax(nodes, weights, targets, 0, count)[1])) > 0:
        count += max(1, int(missing / 12))
    literals = []
    for power in range(count):
        best = float(minimax(nodes, weights, targets, power, count - power)[0][0])
        literals.append(f"{np.float32(best)!s}f" if fit.is_single else repr(best))
        targets = targets - nodes**power * mp.mpf(float(np.float32(best)) if fit.is_single else best)
    return literals


def of_root(function: Callable) -> Callable:
    return lambda square: function(mp.sqrt(square))


def odd_tail(name: str, function: Callable, limit: float, bits: float, is_single: bool = False) -> Fit:
    tail, weight = of_root(lambda x: (function(x) - x) / x**3), of_root(lambda x: x**3 / function(x))
    return Fit(f"{name}_tail", f"({name}(r) - r) / r^3, of x = r^2", tail, weight, (0, limit**2), bits, is_single)


def inverse_erf_ratio(w):
    y = mp.sqrt(-mp.expm1(-w))
    return mp.erfinv(y) / y


def fits_of_both_widths(is_single: bool) -> Iterator[Fit]:
    bits = 26 if is_single else 55.5

    def fit(name, meaning, function, weight, interval, bits=bits):
        return Fit(name, meaning, function, weight, interval, bits, is_single)

    yield fit("exp2_slope", "(2^x - 1) / x", lambda x: (2**x - 1) / x, lambda x: abs(x) / 2**x, (-0.5, 0.5))
    yield odd_tail("sinh", mp.sinh, 0.347, bits, is_single)
    cosh_tail = of_root(lambda r: (mp.cosh(r) - 1) / r**2)
    yield fit("cosh_tail", "(cosh(r) - 1) / r^2, of x = r^2", cosh_tail, lambda x: 2 * x, (0, 0.347**2))
    yield odd_tail("tan", mp.tan, 0.795 if is_single else 0.786, bits, is_single)
    yield odd_tail("asin", mp.asin, 0.5, bits + 1, is_single)
    yield odd_tail("atan", mp.atan, 0.5, bits, is_single)
    yield fit(
        "cbrt_estimate",
        "cbrt(1 + x), to half the precision",
        lambda x: mp.cbrt(1 + x),
        lambda x: 1,
        (-0.3, 0.42),
        bits / 2 + 1,
    )

    def erfc_excess(t):
        a = 3 * (1 + t) / (1 - t)
        return (1 + 2 * a) * mp.exp(a * a) * mp.erfc(a) - 1

    last = 10.5 if is_single else 27.5
    meaning = "(1 + 2 a) exp(a^2) erfc(a) - 1, of x = (a - 3) / (a + 3)"
    yield fit("erfc_excess", meaning, erfc_excess, lambda t: 1, (-2.5 / 3.5, (last - 3) / (last + 3)))
    yield fit(
        "erfinv_slope",
        "(erfinv(y) / y - sqrt(pi) / 2) / w, of x = w - 2.5, where w = -log(1 - y^2)",
        lambda x: (inverse_erf_ratio(x + 2.5) - mp.sqrt(mp.pi) / 2) / (x + 2.5),
        lambda x: (x + 2.5) / (0.89 + (x + 2.5) / 4),
        (-2.5, 2.5),
        bits - 0.5,
    )
    yield fit(
        "erfinv_excess",
        "erfinv(y) / y - sqrt(w), of x = 1 / sqrt(w) - 0.3125",
        lambda x: inverse_erf_ratio((x + 0.3125) ** -2) - 1 / (x + 0.3125),
        lambda x: x + 0.3125,
        ((16 if is_single else 36.1) ** -0.5 - 0.3125, 5**-0.5 - 0.3125),
        bits - 0.5,
    )


def fits_in_double() -> Iterator[Fit]:
    yield Fit("expm1_tail", "(expm1(x) - x) / x^2", lambda x: (mp.expm1(x) - x) / x**2, abs, (-0.347, 0.347), 56)
    yield Fit("short_exp2_slope", "(2^x - 1) / x, to 28 bits", lambda x: (2**x - 1) / x, abs, (-0.5, 0.5), 28)
    yield Fit(
        "short_log2_slope",
        "log2(1 + x) / x, to 32 bits",
        lambda x: mp.log(1 + x, 2) / x,
        lambda x: 0.7,
        (-0.293, 0.4143),
        32,
    )
    yield odd_tail("atanh", mp.atanh, 0.1716, 57)
    long_tail = of_root(lambda r: (mp.atanh(r) - r - r**3 / 3) / r**5)
    yield Fit(
        "atanh_second_tail",
        "(atanh(r) - r - r^3 / 3) / r^5, of x = r^2",
        long_tail,
        lambda x: x * x,
        (0, 0.1716**2),
        66,
    )
    yield odd_tail("sin", mp.sin, 0.786, 56)
    cos_tail = of_root(lambda r: (mp.cos(r) - 1 + r**2 / 2) / r**4)
    yield Fit("cos_tail", "(cos(r) - 1 + r^2 / 2) / r^4, of x = r^2", cos_tail, lambda x: x * x, (0, 0.786**2), 56)
    yield Fit(
        "erf_excess", "erf(r) / r - 1, of x = r^2", of_root(lambda r: mp.erf(r) / r - 1), lambda x: 1, (0, 1), 55.5
    )
    yield Fit(
        "log2_erfc",
        "log2(erfc(1 + x))",
        lambda x: mp.log(mp.erfc(1 + x), 2),
        lambda x: mp.erfc(1 + x) + 1e-13,
        (0, 5),
        55,
    )
    yield Fit(
        "lgamma_ratio",
        "lgamma(2 + x) / (x (1 + x))",
        lambda x: mp.loggamma(2 + x) / (x * (1 + x)),
        lambda x: 2,
        (-1, 1),
        55,
    )
    stirling = of_root(lambda r: (mp.loggamma(1 / r) + (1 / r - 0.5) * mp.log(r) + 1 / r - mp.log(2 * mp.pi) / 2) / r)
    meaning = "z (lgamma(z) - (z - 1/2) log(z) + z - log(2 pi) / 2), of x = 1 / z^2"
    yield Fit("lgamma_series", meaning, stirling, lambda x: x, (0, 1 / 64), 56)
    root = mp.findroot(mp.digamma, 1.46)
    meaning = "digamma(z) / (z - its positive root), of x = z - 1.5"
    yield Fit("digamma_ratio", meaning, lambda x: mp.digamma(x + 1.5) / (x + 1.5 - root), lambda x: 1, (-0.5, 0.5), 55)
    series = of_root(lambda r: (-mp.log(r) - r / 2 - mp.digamma(1 / r)) / r**2)
    yield Fit(
        "digamma_series", "z^2 (log(z) - 1 / (2 z) - digamma(z)), of x = 1 / z^2", series, lambda x: x, (0, 1 / 64), 56
    )


def erf_pieces() -> str:
    """The first piece leaves out a term x, which is more exact apart. The last is exactly 1."""
    near_zero = Fit("", "", lambda r: mp.erf(r) / r - 1, lambda r: 1, (0, 1 / 16), 0, True, terms=4)
    pieces = [["0.0f", *coefficients_of(near_zero)]]
    for centre in (mp.mpf(number) / 8 for number in range(1, 31)):

        def erf(r, centre=centre):
            return mp.erf(centre + r)

        pieces.append(coefficients_of(Fit("", "", erf, lambda r, erf=erf: 1 / erf(r), (-1 / 16, 1 / 16), 0, True, 5)))
    pieces.append(["1.0f", *["0.0f"] * 4])
    rows = (
        textwrap.fill(
            f"{{{', '.join(row)}}},", 120, initial_indent=" " * 4, subsequent_indent=" " * 5, break_on_hyphens=False
        )
        for row in zip(*pieces, strict=True)
    )
    head = "// In float: erf(i / 8 + x), where |x| <= 1/16, less x for i = 0. A row has one power's terms."
    return "\n".join([head, "alignas(64) constexpr float kErfPieces[5][32] = {", *rows, "};\n"])


def returned(fit: Fit, indent: int) -> str:
    start = " " * indent + "return polynomial("
    terms = ", ".join(["x", *coefficients_of(fit)]) + ");"
    return textwrap.fill(terms, 120, initial_indent=start, subsequent_indent=" " * len(start), break_on_hyphens=False)


def main() -> None:
    print("// The fitted polynomials. tests/runtime_cpp/fit_polynomials.py prints this file, and has their intervals.")
    print('#pragma once\n\n#include "polynomial.h"\n\nnamespace mscc {\nnamespace {\nnamespace detail {\n')
    pairs = zip(fits_of_both_widths(True), fits_of_both_widths(False), strict=True)
    for single, double in itertools.chain(pairs, ((None, fit) for fit in fits_in_double())):
        print(f"// {'' if single else 'In double: '}{double.meaning}.")
        print(f"template <class V>\nMSCC_MATH V {double.name}(V x) {{")
        if single:
            print(
                f"  if constexpr (kWidth<V> == 4) {{\n{returned(single, 4)}\n  }} else {{\n{returned(double, 4)}\n  }}"
            )
        else:
            print(returned(double, 2))
        print("}\n")
    print(f"#if MSCC_AVX512\n{erf_pieces()}#endif\n")
    print("}  // namespace detail\n}  // namespace\n}  // namespace mscc")


if __name__ == "__main__":
    main()
