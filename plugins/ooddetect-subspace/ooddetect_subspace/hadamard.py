"""The unnormalized Walsh-Hadamard transform of each row, whose length is a power of two."""

import math
from functools import cache

import numpy as np
import scipy.linalg
import torch
from torch import Tensor

from ooddetect.crystal.jit import kernel, leaf

MAX_FACTOR_BITS = 5


def hadamard(rows: Tensor) -> Tensor:
    """The result may overwrite `rows`, which must be contiguous. It has no gradient."""
    if rows.device.type != "cpu" or rows.dtype not in (torch.float32, torch.float64):
        return by_products(rows)
    _by_butterflies(rows.numpy())
    return rows


def by_products(rows: Tensor) -> Tensor:
    """The matrix is a Kronecker product of small ones. That suits a GPU; a CPU takes four times as long."""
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


@kernel
def _by_butterflies(rows: np.ndarray) -> None:
    """Each pass transforms the index's highest bits and makes them its lowest, so all passes vectorize."""
    spare = np.empty_like(rows[0])
    for index in range(len(rows)):
        row = rows[index]
        source, target, left = row, spare, len(row)
        while left > 1:
            if left == 2:
                _pass_of_two(source, target)
            else:
                _pass_of_four(source, target)
            source, target, left = target, source, left // 4
        for k in range(len(row)):
            row[k] = source[k]


@leaf
def _pass_of_two(source: np.ndarray, target: np.ndarray) -> None:
    half = len(source) // 2
    a, b = source[:half], source[half:]
    for k in range(half):
        target[2 * k], target[2 * k + 1] = a[k] + b[k], a[k] - b[k]


@leaf
def _pass_of_four(source: np.ndarray, target: np.ndarray) -> None:
    part = len(source) // 4
    a, b, c, d = source[:part], source[part:], source[2 * part :], source[3 * part :]
    for k in range(part):
        p, q, r, s = a[k] + b[k], a[k] - b[k], c[k] + d[k], c[k] - d[k]
        target[4 * k], target[4 * k + 1], target[4 * k + 2], target[4 * k + 3] = p + r, q + s, p - r, q - s
