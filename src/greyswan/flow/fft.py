"""One-dimensional Fourier transforms of any length, with a different line in each lane."""

import cmath
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from greyswan.flow.lanes import Complex, Complexes, Constants, Integer, loop

_UNROLLED = 32  # Longer transforms than this are not written out in full.

Halves = Sequence[Complexes]
"""Where a line's modes rest, if not in the line: those from 0 up, and the conjugates of those from
0 down. For a real field the two are the same, and one is given."""


def _root(turns: float) -> complex:
    root = cmath.exp(2j * cmath.pi * turns)
    return complex(round(root.real, 12), round(root.imag, 12))  # So that 0 and ±1 are exact.


def dft(x: Sequence[Any], sign: int) -> list[Any]:
    """y[k] = Σ x[j] exp(sign·2πi jk/n), written out in full."""
    n = len(x)
    if n == 1:
        return list(x)
    if n == 2:
        return [x[0] + x[1], x[0] - x[1]]
    p = next(p for p in (4, *range(2, n + 1)) if n % p == 0 and (p, n) != (4, 4))
    if p == n:
        return _odd_prime_dft(x, sign)
    q = n // p
    if np.gcd(p, q) == 1:  # Good and Thomas: coprime factors need no twiddles.
        inner = [dft([x[(p * j + q * i) % n] for j in range(q)], sign) for i in range(p)]
        outer = [dft([inner[i][k] for i in range(p)], sign) for k in range(q)]
        return [outer[k % q][k % p] for k in range(n)]
    inner = [dft(x[i::p], sign) for i in range(p)]
    outer = [dft([inner[i][k] * _root(sign * i * k / n) for i in range(p)], sign) for k in range(q)]
    return [outer[k % q][k // q] for k in range(n)]


def _odd_prime_dft(x: Sequence[Any], sign: int) -> list[Any]:
    n = len(x)
    pairs = {j: (x[j] + x[n - j], x[j] - x[n - j]) for j in range(1, n // 2 + 1)}
    y = [sum((total for total, _ in pairs.values()), x[0])] * n
    for k in pairs:
        even, odd = x[0], Complex(0.0, 0.0)
        for j, (total, difference) in pairs.items():
            root = _root(sign * j * k / n)
            even, odd = even + total * root.real, odd + difference * (1j * root.imag)
        y[k], y[n - k] = even + odd, even - odd
    return y


class Line:
    """Transforms between `length` points and the modes up to ±`highest`, unnormalised.

    The length is split as outer × inner, and each factor is one pass that fits in registers.
    Modes lie in the usual order; those beyond ±highest are neither read nor computed.
    """

    def __init__(self, length: int, highest: int) -> None:
        self.length = length
        factors = [f for f in range(1, _UNROLLED + 1) if length % f == 0]
        self.outer = next((f for f in factors if f * f >= length), factors[-1])
        self.inner = length // self.outer
        self.gap = range(highest + 1, length - highest)
        turns = np.outer(np.arange(self.inner), np.arange(self.outer)) / length
        self.twiddles = Constants(np.exp(2j * np.pi * turns))

    def inverse(self, modes: Complexes, points: Complexes, halves: Halves = ()) -> None:
        """Modes to points. The modes are overwritten."""
        self._spread(modes, halves)
        for k in loop(0, self.outer):
            self._inner_pass(modes.at(k * self.inner), 1, points.at(k), self.outer, +1)

    def forward(self, points: Complexes, modes: Complexes, halves: Halves = ()) -> None:
        for k in loop(0, self.outer):
            self._inner_pass(points.at(k), self.outer, modes.at(k * self.inner), 1, -1)
        self._gather(modes, halves)

    def map(
        self, modes: Complexes, function: Callable[[list[Complex]], list[Complex]], halves: Halves
    ) -> None:
        """Inverse, `function`, forward, in place: the points never leave the registers."""
        self._spread(modes, halves)
        for k in loop(0, self.outer):
            group = modes.at(k * self.inner)
            points = function(dft([group[j] for j in range(self.inner)], +1))
            for j, value in enumerate(dft(points, -1)):
                group[j] = value
        self._gather(modes, halves)

    def _side(self, first: int, count: int = 1) -> int:
        """+1 if these modes are all kept and not negative, −1 if all kept and negative, else 0."""
        return (first + count <= self.gap.start) - (first >= self.gap.stop)

    def _read(self, halves: Halves, side: int, mode: Integer) -> Complex:
        return halves[0][mode] if side > 0 else halves[-1][mode * -1 + self.length].conjugate()

    def _write(self, halves: Halves, side: int, mode: Integer, value: Complex) -> None:
        if side > 0:
            halves[0][mode] = value
        elif len(halves) == 2:
            halves[1][mode * -1 + self.length] = value.conjugate()

    def _strays(self, halves: Halves) -> list[int]:
        """The kept modes whose part of the line is not all on one side."""
        mixed = (t for t in range(self.outer) if not self._side(t * self.inner, self.inner))
        modes = (t * self.inner + j for t in mixed for j in range(self.inner))
        return [mode for mode in modes if halves and mode not in self.gap]

    def _skips(self, part: int) -> bool:
        return part * self.inner in self.gap and (part + 1) * self.inner - 1 in self.gap

    def _twiddle(self, j: Integer, k: int) -> Any:
        return self.twiddles[j * self.outer + k] if k else 1.0

    def _spread(self, modes: Complexes, halves: Halves) -> None:
        zero = Complex(0.0, 0.0)
        for unused in self.gap:
            if not self._skips(unused // self.inner):
                modes[unused] = zero
        if len(halves) == 2:
            halves[0][0] = (halves[0][0] + halves[1][0].conjugate()) * 0.5
        for stray in self._strays(halves):
            modes[stray] = self._read(halves, self._side(stray), stray)
        for j in loop(0, self.inner):
            x = []
            for t in range(self.outer):
                mode, side = j + t * self.inner, self._side(t * self.inner, self.inner)
                if halves and side:
                    x.append(self._read(halves, side, mode))
                else:
                    x.append(zero if self._skips(t) else modes[mode])
            for k, value in enumerate(dft(x, +1)):
                modes[j + k * self.inner] = value * self._twiddle(j, k)

    def _gather(self, modes: Complexes, halves: Halves) -> None:
        for j in loop(0, self.inner):
            x = [
                modes[j + k * self.inner] * self._twiddle(j, k).conjugate()
                for k in range(self.outer)
            ]
            for t, value in enumerate(dft(x, -1)):
                mode, side = j + t * self.inner, self._side(t * self.inner, self.inner)
                if halves and side:
                    self._write(halves, side, mode, value)
                elif not self._skips(t):
                    modes[mode] = value
        for stray in self._strays(halves):
            self._write(halves, self._side(stray), stray, modes[stray])
        if len(halves) == 2:
            halves[1][0] = halves[0][0].conjugate()

    def _inner_pass(self, x: Complexes, x_step: int, y: Complexes, y_step: int, sign: int) -> None:
        n = self.inner
        if n <= _UNROLLED:
            for m, value in enumerate(dft([x[j * x_step] for j in range(n)], sign)):
                y[m * y_step] = value
            return
        # A large prime factor, as in a grid of 2 × 37: the plain sum.
        roots = Constants(np.exp(sign * 2j * np.pi * np.arange(n) / n))
        for k in loop(0, n):
            y[k * y_step] = x[0]
        for j in loop(1, n):
            for k in loop(0, n):
                y[k * y_step] += x[j * x_step] * roots[j * k % n]
