"""Compile kernels on first use and cache them on disk.

No other module imports Numba at its top, so a fit that needs no kernel never pays for the import. Functions marked
`inline` or `helper` stay plain Python, and many of them also run on NumPy arrays.

A kernel may be a closure over such functions: they pickle by name, so Numba's cache keys stay stable.
"""

from __future__ import annotations

import functools
import hashlib
import sys
import threading
import warnings
import zlib
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])

# No "nnan" or "ninf": kernels rely on NaN and infinity to mark points outside a model's domain.
_FAST = {"reassoc", "contract", "arcp", "nsz"}
_pending: list[Callable[[], Any]] = []
_callable: set[Callable[..., Any]] = set()
_lock = threading.RLock()


def _options(reorder: bool = True, allocates: bool = False) -> dict[str, Any]:
    # Without Numba's runtime there are no reference counts, which threads would otherwise contend for.
    return {"fastmath": _FAST if reorder else {"contract"}, "error_model": "numpy", "_nrt": allocates}


def _register(function: Callable[..., Any], compiled: Callable[..., Any], **options: Any) -> None:
    options["no_cfunc_wrapper"] = True  # Only a `pointer` is called through one, and each takes time to compile.

    def register() -> None:
        from numba.extending import overload

        overload(function, jit_options=cast(Any, options), strict=False)(lambda *args: compiled)

    _pending.append(register)
    _callable.add(function)


def inline(function: F) -> F:
    """Make a small function callable from kernels, inlined so that the loop around it vectorises."""
    _register(function, function, forceinline=True, **_options())
    return function


def helper(function: F) -> F:
    """Make a function callable from kernels. It may not allocate."""
    _register(function, function, **_options())
    return function


def compiled_as(python: Callable[..., Any]) -> Callable[[F], F]:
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
def _file_digest(path: str) -> bytes:
    return hashlib.sha256(Path(path).read_bytes()).digest()


def _source_digest(function: FunctionType) -> str:
    """Numba's cache misses changes to functions inlined from other files, so a kernel's name covers its callees."""
    reached, waiting = set[FunctionType](), [function]
    while waiting:
        reached.add(current := waiting.pop())
        used = [current.__globals__.get(name) for name in current.__code__.co_names]
        used += [cell.cell_contents for cell in current.__closure__ or ()]
        waiting += [f for f in used if isinstance(f, FunctionType) and f in _callable and f not in reached]
    files = sorted({__file__, *(f.__code__.co_filename for f in reached)})
    return hashlib.sha256(b"".join(map(_file_digest, files))).hexdigest()[:8]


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


def _build(function: Any, argument_types: tuple[Any, ...], variant: str, allocates: bool, cache: bool) -> Any:
    import numba
    from numba.core import event

    class Announce(event.Listener):
        def on_start(self, _: Any) -> None:
            _announce()

        def on_end(self, _: Any) -> None:
            pass

    named = FunctionType(function.__code__, function.__globals__, function.__name__, None, function.__closure__)
    named.__qualname__ = f"{function.__name__}_{variant}_{_source_digest(function) if cache else ''}"
    with _lock, event.install_listener("numba:compile", Announce()), warnings.catch_warnings():
        warnings.simplefilter("ignore", numba.NumbaExperimentalFeatureWarning)
        while _pending:
            _pending.pop(0)()
        options: dict[str, Any] = _options(allocates=allocates) | {"nogil": True, "no_cfunc_wrapper": allocates}
        dispatcher = numba.njit(pipeline_class=_self_contained(), **options)(named)
        if cache:
            try:
                dispatcher.enable_caching()
            except RuntimeError:  # Nowhere to write: each process compiles for itself.
                pass
        dispatcher.compile(argument_types)
    dispatcher.disable_compile()
    return dispatcher


def _types(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """This is where Numba is first imported, which two threads cannot safely do at once."""
    with _lock:
        import numba

    return tuple(numba.typeof(argument) for argument in arguments)


class Kernel:
    """A function that Python calls, compiled for the types of its arguments and run without the GIL."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._variants: dict[tuple[Any, ...], Any] = {}
        self.__doc__ = function.__doc__

    def __call__(self, *arguments: Any) -> Any:
        key = tuple(a._numba_type_ if hasattr(a, "_numba_type_") else type(a) for a in arguments)
        if key not in self._variants:
            types = _types(arguments)
            variant = f"{zlib.crc32(repr(types).encode()):08x}"
            self._variants[key] = _build(self._function, types, variant, allocates=True, cache=True)
        return self._variants[key](*arguments)


def kernel(function: Callable[..., Any]) -> Kernel:
    """Mark an entry point. Each argument must keep one dtype, rank and layout from call to call."""
    return Kernel(function)


def pointer(function: Callable[..., Any], example: tuple[Any, ...], variant: str = "", cache: bool = True) -> Any:
    """Compile a function that kernels take as an argument, so that they compile once for all such functions.

    `example` has arguments of the right types, and `variant` tells closures of one function apart. The function may
    not allocate. Python calls it as `.call(...)`.
    """
    dispatcher = _build(function, _types(example), variant, allocates=False, cache=cache)
    from numba.core import types

    (result,) = dispatcher.overloads.values()
    address = result.library.get_pointer_to_function(result.fndesc.llvm_cfunc_wrapper_name)

    class Pointer(types.WrapperAddressProtocol):
        _numba_type_ = types.FunctionType(result.signature)
        call = staticmethod(dispatcher)

        def __wrapper_address__(self) -> int:
            return int(address)

        def signature(self) -> Any:
            return result.signature

        def __reduce__(self) -> Any:
            raise TypeError("A compiled function's address means nothing in another process.")

    return Pointer()
