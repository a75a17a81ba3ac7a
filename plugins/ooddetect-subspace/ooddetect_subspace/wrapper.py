"""Any module, confined to a random affine subspace of its parameters."""

import copy
from typing import Any

import torch
from torch import Tensor, nn

from ooddetect_subspace.projections import make_projection


def parameter_count(module: nn.Module) -> int:
    """D: the trainable parameters, with shared ones counted once."""
    return sum(parameter.numel() for parameter in module.parameters() if parameter.requires_grad)


class Subspace(nn.Module):
    """Runs a copy of `module` with θ = θ₀ + Aφ. Only `phi` is trained, and it starts at zero."""

    origin: Tensor

    def __init__(
        self, module: nn.Module, dimension: int, projection: str = "fastfood", seed: int = 0
    ) -> None:
        super().__init__()
        self.projection = make_projection(projection, parameter_count(module), dimension, seed)
        self.module = copy.deepcopy(module)
        trainable = {name: value for name, value in self.module.named_parameters() if value.requires_grad}
        self.shapes = {name: value.shape for name, value in trainable.items()}
        self.module.requires_grad_(False)
        self.register_buffer("origin", torch.cat([value.reshape(-1) for value in trainable.values()]))
        self.phi = nn.Parameter(self.origin.new_zeros(dimension))
        self.projection.to(self.origin)
        # Code that ran the copy by itself, as activation checkpointing does, would silently get θ₀.
        for value in trainable.values():
            value.fill_(torch.nan)

    def theta(self) -> dict[str, Tensor]:
        """The module's trainable parameters, by name."""
        flat = self.origin + self.projection(self.phi)
        parts = flat.split([shape.numel() for shape in self.shapes.values()])
        return {
            name: part if len(shape) == 1 else part.view(shape)
            for (name, shape), part in zip(self.shapes.items(), parts, strict=True)
        }

    @torch.no_grad()
    def trained(self) -> nn.Module:
        """Return an ordinary module with the present θ."""
        module = copy.deepcopy(self.module)
        for name, value in self.theta().items():
            module.get_parameter(name).copy_(value).requires_grad_()
        return module

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return torch.func.functional_call(self.module, self.theta(), args, kwargs)
