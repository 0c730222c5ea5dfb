"""Marks the functions that compiled code may call."""

from collections.abc import Callable
from typing import Any

from numba.extending import register_jitable

from cloudenvs.jit.extensions.link_only import InliningCompiler, LinkOnlyCompiler

# Without Numba's runtime (_nrt) kernels cannot allocate, and are several times faster.
KERNEL_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
INLINE_OPTIONS = KERNEL_OPTIONS | {"pipeline_class": InliningCompiler}
_registered: set[Callable[..., Any]] = set()


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Let compiled code call a function. From Python it remains a plain function.

    Args:
        function: Code that Numba compiles without allocating: no array expressions or slice copies.
    """
    if function not in _registered:
        _registered.add(function)
        register_jitable(pipeline_class=LinkOnlyCompiler, **KERNEL_OPTIONS)(function)
    return function


def inline_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `kernel`, and force inlining.

    Args:
        function: A hot function that LLVM finds too long to inline.
    """
    _registered.add(function)
    register_jitable(**INLINE_OPTIONS)(function)
    return function
