"""How kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numba.extending

from ooddetect.crystal.cache import CACHE_FOLDER

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL."""
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    others, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(CACHE_FOLDER)
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # No cache folder is writable, so each process compiles for itself.
        return cast(Function, numba.njit(**options)(function))
    finally:
        numba.config.CACHE_DIR = others


def helper(function: Function) -> Function:
    """Compile a function that only kernels call. Leaving out its Python wrapper shortens the first run."""
    return cast(Function, numba.extending.register_jitable(error_model="numpy")(function))


def leaf(function: Function) -> Function:
    """Compile a helper that neither allocates nor returns arrays, and so needn't count references."""
    return cast(Function, numba.extending.register_jitable(error_model="numpy", _nrt=False)(function))
