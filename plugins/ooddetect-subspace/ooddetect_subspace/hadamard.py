"""The unnormalized Walsh-Hadamard transform of each row, whose length is a power of two."""

import math
from functools import cache

import scipy.linalg
import torch
from torch import Tensor

MAX_FACTOR_BITS = 5


def hadamard(rows: Tensor) -> Tensor:
    """The matrix is a Kronecker product of small ones. That suits a GPU."""
    bits = rows.shape[1].bit_length() - 1
    count = max(1, math.ceil(bits / MAX_FACTOR_BITS))
    first, *others = (_matrix(2 ** ((bits + k) // count), rows.dtype, rows.device) for k in range(count))
    stride = len(first)
    values = rows.view(-1, stride) @ first
    for factor in others:
        values = factor @ values.view(-1, len(factor), stride)
        stride *= len(factor)
    return values.view(rows.shape)


@cache
def _matrix(side: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    return torch.tensor(scipy.linalg.hadamard(side), dtype=dtype, device=device)
