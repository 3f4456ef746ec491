"""Calling the user's log likelihood: from Python, in batches, and from the compiled samplers through a C pointer."""

import ctypes
import functools
import math
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import numpy as np

from bayesreg.errors import ModelError
from bayesreg.runtime.arrays import Floats
from bayesreg.runtime.jit import helper, on_first_compile
from bayesreg.targets.likelihood import VALUE, Data, compile_likelihood

_CALLBACK = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_void_p)
_BATCH, _MOST_FAILURES = 256, 20_000

_LOWER, _UPPER, _STEP = range(3)
"""The rows of the data, by parameter: its bounds, and its relative step in a difference."""
_FIRST, _SECOND = range(2)
"""The addresses in the index: the function, and what to call where it fails."""
_NUDGED = 2
"""The row of scratch."""


@helper
def power(data: Data) -> float:
    """To which the likelihood is raised, as in data cloning."""
    return data.table[0, 0]


def call_address(address: int, argument: int) -> float:
    """Call the C function `double f(void *)` at an address."""
    return float(_CALLBACK(address)(argument))


@on_first_compile
def _register_call() -> None:
    from llvmlite import ir
    from numba import types
    from numba.extending import lower_builtin, type_callable

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        void = ir.PointerType(ir.IntType(8))
        function = builder.inttoptr(arguments[0], ir.PointerType(ir.FunctionType(ir.DoubleType(), [void])))
        return builder.call(function, [builder.inttoptr(arguments[1], void)])

    type_callable(call_address)(lambda context: lambda address, argument: types.float64)
    lower_builtin(call_address, types.Integer, types.Integer)(generate)


@helper
def _value(x: Floats, data: Data) -> float:
    for j in range(len(x)):
        if not data.rows[_LOWER, j] < x[j] < data.rows[_UPPER, j]:  # Rounding has put it on a bound.
            return -np.inf
    value = call_address(data.index[_FIRST], x.ctypes.data)
    return power(data) * (value if value < np.inf else call_address(data.index[_SECOND], x.ctypes.data))


def custom(eta: Floats, aux: Floats, data: Data, first: int, order: int, out: Floats, aux_score: Floats) -> float:
    """`data.rows` has the bounds and the unconstrained steps for central differences, which only steer proposals.

    `data.index` has `Function.addresses`, and `data.table` the power that the likelihood is raised to.
    """
    value, x = _value(aux, data), out[_NUDGED, : len(aux)]
    if order != VALUE and value > -np.inf:
        for j in range(len(x)):
            x[j] = aux[j]
        for j in range(len(x)):
            room = min(x[j] - data.rows[_LOWER, j], data.rows[_UPPER, j] - x[j])
            step = max(data.rows[_STEP, j] * (room if room < np.inf else 1.0), 1e-15 * abs(x[j]))
            x[j] = high = aux[j] + step
            above = _value(x, data)
            x[j] = low = aux[j] - step
            below = _value(x, data)
            x[j] = aux[j]
            if above == -np.inf:
                above, high = value, x[j]
            if below == -np.inf:
                below, low = value, x[j]
            aux_score[j] = (above - below) / (high - low) if high > low else 0.0
    return value


@functools.cache
def compiled() -> Any:
    return compile_likelihood(custom)


@functools.lru_cache(maxsize=32)
def _c_function(function: Any, keywords: str, size: int) -> Any:
    """A C function of the parameters. Numba cannot unpack a dict into keywords, so the call is written out."""
    import numba

    scope: dict[str, Any] = {"carray": numba.carray, "function": function, "nan": math.nan}
    exec(
        f"def call(address):\n x = carray(address, {size})\n"
        f" try:\n  return float(function({keywords}))\n except Exception:\n  return nan",
        scope,
    )
    return numba.cfunc(numba.float64(numba.types.CPointer(numba.float64)))(scope["call"])


class Function:
    """The user's function of named parameters, as a function of one vector.

    Where it raises an exception or gives NaN or +inf, the density counts as zero and the point is kept in `failures`.
    Whether that mattered is judged once it is known where the posterior lies.
    """

    def __init__(self, function: Callable[..., Any], places: Mapping[str, int | slice], size: int, vectorized: bool):
        self.function, self.places, self.size, self.vectorized = function, places, size, vectorized
        self.failures: list[Floats] = []
        self.interruption: BaseException | None = None

    def __reduce__(self) -> NoReturn:
        raise ModelError(
            "A result of mcmc holds addresses in this process, so it cannot be pickled. Pass on its outpost, or save()."
        )

    @functools.cached_property
    def _from_numba(self) -> Any:
        """The function as a C function, or None if it is not Numba's."""
        if self.vectorized or not (hasattr(self.function, "py_func") and hasattr(self.function, "overloads")):
            return None
        keywords = ", ".join(
            f"{name}=x[{at.start}:{at.stop}].copy()" if isinstance(at, slice) else f"{name}=x[{at}]"
            for name, at in self.places.items()
        )
        return _c_function(self.function, keywords, self.size)

    @functools.cached_property
    def native(self) -> bool:
        """Whether kernels call it without the interpreter, and from several threads at once.

        Not so if it, or anything that it calls, has a parallel loop: Numba's workqueue layer aborts the process when
        two threads enter one.
        """
        return self._from_numba is not None and "numba_parallel_for" not in self._from_numba.inspect_llvm()

    def call(self, x: Floats) -> Any:
        """For one set of parameters. It raises whatever the function does."""
        with np.errstate(all="ignore"):
            return self._one(x.copy())

    def _one(self, x: Floats) -> Any:
        if self.vectorized:
            return self._batch(x[None])[0]
        return self.function(**{name: x[place] for name, place in self.places.items()})

    def _batch(self, x: Floats) -> Floats:
        values = np.array(self.function(**{name: x[:, place].copy() for name, place in self.places.items()}), float)
        if values.shape != (len(x),):
            raise ModelError(f"with vectorized=True it must return a value for each draw, not shape {values.shape}.")
        return values

    def _guarded(self, x: Floats) -> float:
        try:
            return float(self._one(x))
        except Exception:
            return math.nan

    def _failed(self, x: Floats) -> float:
        if len(self.failures) >= _MOST_FAILURES:
            self.failures = self.failures[::2]
        self.failures.append(x.copy())
        return -math.inf

    def _values(self, x: Floats) -> Any:
        if self.vectorized:
            try:
                return self._batch(x)
            except Exception:  # Find the draws at fault.
                pass
        return list(map(self._guarded, x.copy()))

    def values(self, x: Floats) -> Floats:
        """For each row of `x`."""
        values = np.empty(len(x))
        with np.errstate(all="ignore"):
            for start in range(0, len(x), _BATCH):
                values[start : start + _BATCH] = self._values(x[start : start + _BATCH])
        for row in np.flatnonzero(~(values < np.inf)):
            values[row] = self._failed(x[row])
        return values

    @functools.cached_property
    def addresses(self) -> tuple[int, int]:
        """Of two C functions of the parameters: the log likelihood, and what to call instead where that fails."""
        vector = ctypes.c_double * self.size

        def from_python(function: Callable[[Floats], float]) -> Any:
            def callback(address: int) -> float:
                try:  # Nothing can be raised through the kernel. `check` raises it afterwards.
                    with np.errstate(all="ignore"):
                        x = np.frombuffer(memoryview(vector.from_address(address))).copy()
                        return -math.inf if self.interruption else function(x)
                except BaseException as interruption:
                    self.interruption = interruption
                    return -math.inf

            return _CALLBACK(callback)

        own = self._from_numba if self.native else from_python(self._guarded)
        self._alive = own, from_python(self._failed)
        first, second = (ctypes.cast(getattr(f, "ctypes", f), ctypes.c_void_p).value or 0 for f in self._alive)
        return first, second

    def check(self) -> None:
        """Raise what interrupted a kernel, such as Ctrl-C."""
        if (interruption := self.interruption) is not None:
            self.interruption = None
            raise interruption
