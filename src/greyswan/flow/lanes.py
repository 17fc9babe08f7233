"""Vector arithmetic for numba kernels.

numba cannot express "do this to sixteen neighbouring values at once", and it takes minutes over
long unrolled code. So the kernels' inner parts are *routines*: ordinary Python functions that run
once, at compile time, on the stand-in values defined here. Each operation on a stand-in appends
one vector instruction to the numba function being compiled. Python's `for` unrolls; `loop` makes
a loop that runs in the compiled code.
"""

import hashlib
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, codegen
from numba.extending import intrinsic

_FEATURES = (numba.config.CPU_FEATURES or codegen.get_host_cpu_features()).split(",")
WIDTH = 16 if "+avx512f" in _FEATURES else 8 if "+avx" in _FEATURES else 4

_FLOAT, _INT, _LANE = ir.FloatType(), ir.IntType(64), ir.IntType(32)
_VECTOR = ir.VectorType(_FLOAT, WIDTH)
_routines: dict[str, Callable[..., None]] = {}
_builder: Any = None  # One will do: numba compiles under a global lock.


class Index:
    """An integer known only when the kernel runs."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __add__(self, other: "Integer") -> "Index":
        return Index(_builder.add(self.value, _integer(other)))

    def __mul__(self, other: "Integer") -> "Index":
        return Index(_builder.mul(self.value, _integer(other)))

    def __mod__(self, other: "Integer") -> "Index":
        return Index(_builder.urem(self.value, _integer(other)))

    __radd__, __rmul__ = __add__, __mul__

    def equals(self, other: int) -> AbstractContextManager[Any]:
        """A `with` block that runs only when the two are equal."""
        return _builder.if_then(_builder.icmp_signed("==", self.value, _integer(other)))


Integer = Index | int


def _integer(index: Integer) -> Any:
    return index.value if isinstance(index, Index) else _INT(index)


def _vector(number: Any, kind: Any = _VECTOR) -> Any:
    return number.value if isinstance(number, Real) else kind([float(number)] * kind.count)


def _call(name: str, result: Any, *arguments: Any) -> Any:
    """An LLVM intrinsic, named without the type of its last argument."""
    last = arguments[-1].type
    name = f"llvm.{name}.{f'v{last.count}' if isinstance(last, ir.VectorType) else ''}f32"
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(_builder.module, signature, name)
    return _builder.call(function, arguments, fastmath=["reassoc"])


class Real:
    """One float32 in each lane. Arithmetic with the constants 0 and ±1 costs nothing."""

    imag = 0.0

    def __init__(self, value: Any) -> None:
        self.value = value

    @property
    def real(self) -> "Real":
        return self

    def __add__(self, other: Any) -> "Real":
        if other == 0:
            return self
        return Real(_builder.fadd(self.value, self._like(other), flags=["contract"]))

    def __mul__(self, other: Any) -> Any:
        if other == 0:
            return 0.0
        if other in (1, -1):
            return self if other == 1 else -self
        return Real(_builder.fmul(self.value, self._like(other), flags=["contract"]))

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Real":
        return Real(_builder.fneg(self.value))

    def __sub__(self, other: Any) -> "Real":
        return self + -other

    def __rsub__(self, other: Any) -> "Real":
        return -self + other

    def __abs__(self) -> "Real":
        return Real(_call("fabs", self.value.type, self.value))

    def maximum(self, other: Any) -> "Real":
        """`other`, if either is NaN."""
        other = self._like(other)
        return Real(
            _builder.select(_builder.fcmp_ordered(">", self.value, other), self.value, other)
        )

    def within(self, limit: float) -> "Real":
        """Held between ±limit."""
        return -(-self.maximum(-limit)).maximum(-limit)

    def is_below(self, limit: float) -> "Real":
        below = _builder.fcmp_ordered("<", self.value, self._like(limit))
        return Real(_builder.uitofp(below, self.value.type))

    def mean(self) -> "Real":
        """Over the lanes, in every lane."""
        total = _call("vector.reduce.fadd", _FLOAT, _FLOAT(-0.0), self.value)
        return self._filled(_builder.fmul(total, _FLOAT(1 / self.value.type.count)))

    def inverse_root(self) -> "Real":
        """Of lanes that are all alike."""
        root = _call("sqrt", _FLOAT, _builder.extract_element(self.value, _LANE(0)))
        return self._filled(_builder.fdiv(_FLOAT(1), root))

    def _like(self, number: Any) -> Any:
        return _vector(number, self.value.type)

    def _filled(self, number: Any) -> "Real":
        first = Real(_builder.insert_element(self._like(0), number, _LANE(0)))
        return _shuffle(first, first, [0] * self.value.type.count)


class Complex:
    """One complex number in each lane. Either part may be a `Real` or a constant."""

    def __init__(self, real: Any, imag: Any) -> None:
        self.real, self.imag = real, imag

    def __add__(self, other: Any) -> "Complex":
        return Complex(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: Any) -> "Complex":
        return Complex(self.real - other.real, self.imag - other.imag)

    def __mul__(self, other: Any) -> "Complex":
        return Complex(
            self.real * other.real - self.imag * other.imag,
            self.real * other.imag + self.imag * other.real,
        )

    __rmul__ = __mul__

    def conjugate(self) -> "Complex":
        return Complex(self.real, -self.imag)

    @classmethod
    def of_pairs(cls, pairs: Real) -> "Complex":
        """From parts that alternate, as NumPy holds them. Any further lanes are zero."""
        length, zero = pairs.value.type.count, Real(pairs._like(0))
        lanes = ([min(2 * lane + part, length) for lane in range(WIDTH)] for part in (0, 1))
        return cls(*(_shuffle(pairs, zero, own) for own in lanes))

    def as_pairs(self, count: int) -> Real:
        lanes = [lane + part for lane in range(count) for part in (0, WIDTH)]
        return _shuffle(self.real, self.imag, lanes)


class Reals:
    """A float32 array, indexed in whole vectors."""

    def __init__(self, pointer: Any) -> None:
        self.pointer = _builder.bitcast(pointer, _VECTOR.as_pointer())

    def at(self, index: Integer) -> "Reals":
        return Reals(_builder.gep(self.pointer, [_integer(index)]))

    def __getitem__(self, index: Integer) -> Real:
        return Real(_builder.load(self.at(index).pointer, align=4))

    def __setitem__(self, index: Integer, number: Any) -> None:
        _builder.store(_vector(number), self.at(index).pointer, align=4)


class Rows:
    """Float32 or bfloat16 numbers at an address, indexed in rows that are each one `Real`."""

    def __init__(self, address: Index, length: int, is_half: bool) -> None:
        self.length, self.is_half = length, is_half
        self.floats, self.words = (ir.VectorType(kind, length) for kind in (_FLOAT, _LANE))
        self.stored = ir.VectorType(ir.IntType(16), length) if is_half else self.floats
        self.pointer = _builder.inttoptr(address.value, self.stored.element.as_pointer())

    def __getitem__(self, index: Integer) -> Real:
        row = _builder.load(self._at(index), align=2)
        if self.is_half:
            row = _builder.shl(_builder.zext(row, self.words), self._each(16))
        return Real(_builder.bitcast(row, self.floats))

    def __setitem__(self, index: Integer, number: Any) -> None:
        row = _vector(number, self.floats)
        if self.is_half:  # Round to the nearest, and keep the top half of the bits.
            row = _builder.add(_builder.bitcast(row, self.words), self._each(0x8000))
            row = _builder.trunc(_builder.lshr(row, self._each(16)), self.stored)
        _builder.store(row, self._at(index), align=2)

    def _each(self, number: int) -> Any:
        return self.words([number] * self.length)

    def _at(self, index: Integer) -> Any:
        first = _builder.gep(self.pointer, [_integer(index * self.length)])
        return _builder.bitcast(first, self.stored.as_pointer())


class Complexes:
    """A float32 array in which vectors of real and of imaginary parts alternate."""

    def __init__(self, parts: Reals) -> None:
        self.parts = parts

    def at(self, index: Integer) -> "Complexes":
        return Complexes(self.parts.at(index * 2))

    def __getitem__(self, index: Integer) -> Complex:
        parts = self.at(index).parts
        return Complex(parts[0], parts[1])

    def __setitem__(self, index: Integer, number: Any) -> None:
        parts = self.at(index).parts
        parts[0], parts[1] = number.real, number.imag


class Constants:
    """A table of complex numbers compiled into the kernel. Reading one fills every lane with it."""

    def __init__(self, numbers: np.ndarray) -> None:
        parts = numbers.astype(np.complex64).ravel().view(np.float32).tolist()
        name = _builder.module.get_unique_name("constants")
        self.table = cgutils.global_constant(
            _builder, name, ir.ArrayType(_FLOAT, len(parts))(parts)
        )

    def __getitem__(self, index: Integer) -> Complex:
        parts = []
        for part in (0, 1):
            number = _builder.load(_builder.gep(self.table, [_INT(0), _integer(index * 2 + part)]))
            parts.append(Real(_vector(0))._filled(number))
        return Complex(*parts)


def loop(start: int, stop: Integer) -> Iterator[Index]:
    """A loop that runs in the kernel. Values pass between its turns through arrays only."""
    with cgutils.for_range(_builder, _integer(stop), start=_INT(start)) as turn:
        yield Index(turn.index)


def _shuffle(first: Real, second: Real, lanes: list[int]) -> Real:
    return Real(
        _builder.shuffle_vector(first.value, second.value, ir.VectorType(_LANE, len(lanes))(lanes))
    )


def transpose(vectors: Sequence[Real]) -> list[Real]:
    """Transpose a square of vectors, by swapping ever larger blocks across the diagonal."""
    rows = list(vectors)
    for size in (1 << bit for bit in range(WIDTH.bit_length() - 1)):
        upper = [WIDTH + lane - size if lane & size else lane for lane in range(WIDTH)]
        lower = [WIDTH + lane if lane & size else lane + size for lane in range(WIDTH)]
        for row in (row for row in range(WIDTH) if not row & size):
            pair = rows[row], rows[row + size]
            rows[row], rows[row + size] = _shuffle(*pair, upper), _shuffle(*pair, lower)
    return rows


def routine(function: Callable[..., None], *constants: object) -> str:
    """Name `function(*constants, ...)`, so that a kernel can `run` it.

    numba keys its cache on the names that a kernel uses but watches only the kernel's own file,
    so the name includes a digest of every source file that a routine can draw on.
    """
    paths = {*Path(__file__).parent.glob("*.py"), Path(function.__code__.co_filename)}
    sources = b"".join(path.read_bytes() for path in sorted(paths))
    digest = hashlib.sha256(sources + repr((constants, WIDTH)).encode()).hexdigest()[:16]
    name = f"{function.__name__}_{digest}"
    _routines[name] = lambda *arguments: function(*constants, *arguments)
    return name


@intrinsic(prefer_literal=True)
def run(typing_context: Any, name: Any, arguments: Any) -> Any:
    """Inside a kernel, run the named routine on a tuple of integers and C-ordered arrays."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        global _builder
        _builder = builder
        stand_ins = [
            Reals(context.make_array(kind)(context, builder, value).data)
            if isinstance(kind, numba.types.Array)
            else Index(value)
            for kind, value in zip(arguments, cgutils.unpack_tuple(builder, values[1]), strict=True)
        ]
        _routines[name.literal_value](*stand_ins)

    return numba.types.void(name, arguments), generate


def kernel(name: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Compile a function that runs routines. It releases the GIL and is cached under `name`."""

    def compile_as(function: Callable[..., Any]) -> Callable[..., Any]:
        function.__qualname__ = name
        return numba.njit(nogil=True, cache=True)(function)

    return compile_as


def vectors(count: int) -> int:
    """How many vectors it takes to hold `count` values."""
    return -(-count // WIDTH)


def aligned(*shape: int, make: Callable[..., np.ndarray] = np.zeros) -> np.ndarray:
    """A float32 array that starts on a cache line: a vector that straddles two costs double."""
    size = math.prod(shape)
    spare = make(size + 16, np.float32)
    start = -spare.ctypes.data % 64 // 4
    return spare[start : start + size].reshape(shape)
