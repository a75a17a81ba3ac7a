"""Fixed random D × d matrices A, as modules that map φ to Aφ. The mean squared length of a column is 1."""

import math
import operator
from collections.abc import Callable
from typing import Any

import psutil
import torch
from torch import Tensor, nn

from ooddetect.errors import SettingsError
from ooddetect_subspace import butterflies
from ooddetect_subspace.hadamard import hadamard

# How many D × d matrices each kind holds at its peak. A QR factorization needs its input, a copy and Q.
MATRICES_HELD = {"fastfood": 0, "dense": 1, "fastfood-orthonormal": 3, "dense-orthonormal": 3}
USABLE_MEMORY_SHARE = 0.8


class Fastfood(nn.Module):
    """Square blocks H G Π H B, stacked and cut to D × d, in O(D log d) time and O(D) memory.

    B holds random signs, Π permutes, G is diagonal and Gaussian, and H is Hadamard's matrix.
    """

    signs: Tensor
    gains: Tensor
    order: Tensor
    inverse_order: Tensor

    def __init__(self, size: int, dimension: int, generator: torch.Generator) -> None:
        super().__init__()
        self.size, self.dimension = size, dimension
        side = 1 << (dimension - 1).bit_length()
        blocks = math.ceil(size / side)
        gains = torch.randn(blocks, side, generator=generator)
        order = torch.cat([torch.randperm(side, generator=generator) + side * b for b in range(blocks)])
        self.register_buffer("signs", 2.0 * torch.randint(2, (blocks, side), generator=generator) - 1)
        self.register_buffer("gains", gains / (gains.square().mean() * side * size).sqrt())
        self.register_buffer("order", order.int())
        self.register_buffer("inverse_order", order.argsort().int())

    def forward(self, phi: Tensor) -> Tensor:
        return _FastfoodProduct.apply(phi, self)

    def times(self, phi: Tensor) -> Tensor:
        if _suits_kernels(phi):
            return self._by_kernel(butterflies.times, phi, self.size)
        padded = nn.functional.pad(phi, (0, self.signs.shape[1] - self.dimension))
        mixed = hadamard(self.signs * padded).view(-1).index_select(0, self.order)
        return hadamard(mixed.view_as(self.gains).mul_(self.gains)).view(-1)[: self.size]

    def transposed_times(self, theta: Tensor) -> Tensor:
        if _suits_kernels(theta):
            return self._by_kernel(butterflies.transposed_times, theta, self.dimension)
        padded = nn.functional.pad(theta, (0, self.gains.numel() - self.size)).view_as(self.gains)
        mixed = hadamard(padded).mul_(self.gains).view(-1).index_select(0, self.inverse_order)
        return hadamard(mixed.view_as(self.signs)).mul_(self.signs).sum(0)[: self.dimension]

    def _by_kernel(self, product: Callable[..., None], given: Tensor, length: int) -> Tensor:
        result = given.new_empty(length)
        product(
            *(
                part.numpy()
                for part in (self.signs, self.gains, self.order, given.detach().contiguous(), result)
            )
        )
        return result

    def matrix(self) -> Tensor:
        columns = self.gains.new_empty(self.dimension, self.size)
        for index in range(self.dimension):
            unit = self.gains.new_zeros(self.dimension)
            unit[index] = 1
            columns[index] = self.times(unit)
        return columns.T


def _suits_kernels(values: Tensor) -> bool:
    return values.is_cpu and values.dtype in (torch.float32, torch.float64)


class _FastfoodProduct(torch.autograd.Function):
    """The transform runs outside autograd, so the gradient is given: Aᵀ times that of θ."""

    @staticmethod
    def forward(ctx: Any, phi: Tensor, projection: Fastfood) -> Tensor:
        ctx.projection = projection
        return projection.times(phi)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return ctx.projection.transposed_times(gradients[0]), None


class Dense(nn.Module):
    """A stored matrix."""

    matrix: Tensor

    def __init__(self, matrix: Tensor) -> None:
        super().__init__()
        self.register_buffer("matrix", matrix)

    def forward(self, phi: Tensor) -> Tensor:
        return self.matrix @ phi


def make_projection(kind: str, size: int, dimension: int, seed: int = 0) -> Fastfood | Dense:
    """Return a `size` × `dimension` projection. It is drawn on the CPU, so it is the same on any device."""
    size, dimension, seed = map(operator.index, (size, dimension, seed))
    require_feasible(kind, size, dimension)
    generator = torch.Generator().manual_seed(seed)
    if kind == "fastfood":
        return Fastfood(size, dimension, generator)
    if kind == "fastfood-orthonormal":
        matrix = Fastfood(size, dimension, generator).matrix()
    else:
        matrix = torch.randn(size, dimension, generator=generator)
        matrix /= torch.linalg.vector_norm(matrix, dim=0)
    return Dense(matrix if kind == "dense" else torch.linalg.qr(matrix).Q)


def require_feasible(kind: str, size: int, dimension: int, device: torch.device | None = None) -> None:
    if kind not in MATRICES_HELD:
        raise SettingsError(f"There is no projection {kind!r}. Choose from: {', '.join(MATRICES_HELD)}.")
    if not 1 <= dimension <= size:
        raise SettingsError(f"d is {dimension:,}, and the model has {size:,} parameters. Choose 1 ≤ d ≤ D.")
    matrix_bytes = 4 * size * dimension
    places = {"memory": (MATRICES_HELD[kind] * matrix_bytes, psutil.virtual_memory().available)}
    if device is not None and device.type == "cuda" and MATRICES_HELD[kind]:
        places["GPU memory"] = (matrix_bytes, torch.cuda.mem_get_info(device)[0])
    for place, (needed, free) in places.items():
        if needed > USABLE_MEMORY_SHARE * free:
            raise SettingsError(
                f"A {kind} projection of {size:,} × {dimension:,} needs {needed / 1e9:,.1f} GB of {place}, "
                f"and {free / 1e9:,.1f} GB are free. Use a smaller d, or fastfood, which stores no matrix."
            )
