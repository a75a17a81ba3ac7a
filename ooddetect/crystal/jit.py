"""How kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numba.extending
import numpy as np

from ooddetect.crystal.cache import CACHE_FOLDER

Function = TypeVar("Function", bound=Callable[..., Any])

# numba compiles a function again for each literal, and each width of integer, that it is called with.
integer = cast(Callable[[Any], int], np.int64)
# An index that can't be negative spares an innermost loop the test for one, and lets it be vectorized.
unsigned = cast(Callable[[Any], int], np.uint64)


@numba.extending.intrinsic
def _count_trailing_zeros(_: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], context.get_constant(numba.boolean, False))

    return numba.int64(numba.uint64), generate


lowest_bit = cast(Callable[[np.uint64], int], _count_trailing_zeros)  # its position, in a kernel


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL."""
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    config: Any = numba.config
    others, config.CACHE_DIR = config.CACHE_DIR, str(CACHE_FOLDER)
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # No cache folder is writable, so each process compiles for itself.
        return cast(Function, numba.njit(**options)(function))
    finally:
        config.CACHE_DIR = others


def helper(function: Function) -> Function:
    """Compile a function that only kernels call. Leaving out its Python wrapper shortens the first run."""
    return numba.extending.register_jitable(error_model="numpy")(function)


def leaf(function: Function) -> Function:
    """Compile a helper that neither allocates nor returns arrays, and so needn't count references."""
    return numba.extending.register_jitable(error_model="numpy", _nrt=False)(function)
