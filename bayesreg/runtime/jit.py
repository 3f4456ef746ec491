"""Compile kernels on first use and cache them on disk.

No other module imports Numba at its top, so a fit that needs no kernel never pays for the import. Functions marked
`inline` or `helper` stay plain Python, and many of them also run on NumPy arrays.

A kernel may be a closure over such functions and over plain constants.
"""

import functools
import hashlib
import sys
import threading
import warnings
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any, NoReturn, Protocol, cast

# No "nnan" or "ninf": kernels rely on NaN and infinity to mark points outside a model's domain.
_FAST = {"reassoc", "contract", "arcp", "nsz"}
_pending: list[Callable[[], None]] = []
_lock = threading.RLock()


def _digest_of_package() -> bytes:
    package, digest = Path(__file__).parents[1], hashlib.sha256()
    for path in sorted(package.rglob("*.py")):
        digest.update(path.relative_to(package).as_posix().encode() + b"\0" + path.read_bytes() + b"\0")
    return digest.digest()


_SOURCE = _digest_of_package()
"""A kernel holds copies of functions and constants from any file, so a cached one is good for this source alone."""


def _options(reorder: bool = True, allocates: bool = False) -> dict[str, Any]:
    # Without Numba's runtime there are no reference counts, which threads would otherwise contend for.
    return {"fastmath": _FAST if reorder else {"contract"}, "error_model": "numpy", "_nrt": allocates}


def _register(function: Callable[..., object], compiled: Callable[..., object], **options: Any) -> None:
    options["no_cfunc_wrapper"] = True  # Only a `pointer` is called through one, and each takes time to compile.

    def register() -> None:
        from numba.extending import overload

        overload(function, jit_options=cast(Any, options), strict=False)(lambda *args: compiled)

    _pending.append(register)


def inline[F: Callable[..., object]](function: F) -> F:
    """Make a small function callable from kernels, inlined so that the loop around it vectorises."""
    _register(function, function, forceinline=True, **_options())
    return function


def helper[F: Callable[..., object]](function: F) -> F:
    """Make a function callable from kernels. It may not allocate."""
    _register(function, function, **_options())
    return function


def compiled_as[F: Callable[..., object]](python: Callable[..., object]) -> Callable[[F], F]:
    """Use the decorated function in kernels wherever `python` is called, with its arithmetic kept in order."""

    def decorate(function: F) -> F:
        _register(python, function, forceinline=True, **_options(reorder=False))
        return function

    return decorate


def on_first_compile(action: Callable[[], None]) -> Callable[[], None]:
    """Run `action`, which may import Numba, before the next kernel is compiled or loaded."""
    _pending.append(action)
    return action


@functools.cache
def _announce() -> None:
    print(
        "bayesreg: compiling for this machine. That takes some seconds, once for each kind of model.", file=sys.stderr
    )


@functools.cache
def _self_contained() -> Any:
    """A Numba compiler whose kernels keep private copies of the functions that they call.

    Numba shares them by name among all loaded kernels. The copies round differently, so a seed's draws would depend on
    which kernel happened to be compiled or loaded first.
    """
    from llvmlite.binding import Linkage
    from numba.core.compiler import Compiler

    class SelfContained(Compiler):
        def compile_extra(self, function: Any) -> Any:
            library = self.state.library = self.state.targetctx.codegen().create_library(function.__qualname__)
            library.enable_object_caching()
            optimise = library._optimize_final_module

            def make_private_and_optimise() -> None:
                for callee in library._final_module.functions:
                    if callee.linkage == Linkage.linkonce_odr:
                        callee.linkage = Linkage.internal
                optimise()

            library._optimize_final_module = make_private_and_optimise
            return super().compile_extra(function)

    return SelfContained


def _variant(function: FunctionType, argument_types: tuple[object, ...]) -> str:
    """What tells the kernels of one function apart: their arguments' types, and what they close over."""
    enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
    described = [(v.__module__, v.__qualname__) if isinstance(v, FunctionType) else v for v in enclosed]
    return hashlib.sha256(repr((argument_types, described)).encode()).hexdigest()[:16]


def _build(function: Any, argument_types: tuple[object, ...], allocates: bool) -> Any:
    import numba
    from numba.core import event

    from bayesreg.runtime.cache import KernelCache

    class Announce(event.Listener):
        def on_start(self, _: object) -> None:
            _announce()

        def on_end(self, _: object) -> None:
            pass

    named = FunctionType(function.__code__, function.__globals__, function.__name__, None, function.__closure__)
    named.__qualname__ = f"{function.__name__}_{_variant(function, argument_types)}"
    with _lock, event.install_listener("numba:compile", Announce()), warnings.catch_warnings():
        warnings.simplefilter("ignore", numba.NumbaExperimentalFeatureWarning)
        while _pending:
            _pending.pop(0)()
        options: dict[str, Any] = _options(allocates=allocates) | {"nogil": True, "no_cfunc_wrapper": allocates}
        dispatcher = numba.njit(pipeline_class=_self_contained(), **options)(named)
        if function.__module__.startswith("bayesreg."):  # Nothing tells when code from elsewhere has changed.
            dispatcher._cache = KernelCache(named, _SOURCE)
        dispatcher.compile(argument_types)
    dispatcher.disable_compile()
    return dispatcher


def _types(arguments: tuple[object, ...]) -> tuple[object, ...]:
    """This is where Numba is first imported, which two threads cannot safely do at once."""
    with _lock:
        import numba

    return tuple(numba.typeof(argument) for argument in arguments)


class Kernel:
    """A function that Python calls, compiled for the types of its arguments and run without the GIL."""

    def __init__(self, function: Callable[..., object]) -> None:
        self._function = function
        self._variants: dict[tuple[object, ...], Any] = {}
        self.__doc__ = function.__doc__

    def __call__(self, *arguments: object) -> Any:
        key = tuple(a._numba_type_ if hasattr(a, "_numba_type_") else type(a) for a in arguments)
        if key not in self._variants:
            self._variants[key] = _build(self._function, _types(arguments), allocates=True)
        return self._variants[key](*arguments)


def kernel(function: Callable[..., object]) -> Kernel:
    """Mark an entry point. Each argument must keep one dtype, rank and layout from call to call."""
    return Kernel(function)


class Pointer(Protocol):
    """A compiled function that kernels take as an argument."""

    call: Callable[..., float]


def pointer(function: Callable[..., object], example: tuple[object, ...]) -> Pointer:
    """Compile a function that kernels take as an argument, so that they compile once for all such functions.

    `example` has arguments of the right types. The function may not allocate. Python calls it as `.call(...)`.
    """
    dispatcher = _build(function, _types(example), allocates=False)
    from numba.core import types

    (result,) = dispatcher.overloads.values()
    address = result.library.get_pointer_to_function(result.fndesc.llvm_cfunc_wrapper_name)

    class Address(types.WrapperAddressProtocol):
        _numba_type_ = types.FunctionType(result.signature)
        call = staticmethod(dispatcher)

        def __wrapper_address__(self) -> int:
            return int(address)

        def signature(self) -> Any:
            return result.signature

        def __reduce__(self) -> NoReturn:
            raise TypeError("A compiled function's address means nothing in another process.")

    return Address()
