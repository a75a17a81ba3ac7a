import numpy as np
import pytest
import torch
from ooddetect_subspace import Subspace
from ooddetect_subspace.projections import MATRICES_HELD
from ooddetect_subspace.summary import threshold
from ooddetect_subspace.wrapper import parameter_count
from torch import nn
from torch.nn.utils import parameters_to_vector
from torch.utils.checkpoint import checkpoint


class Awkward(nn.Module):
    """Has shared, frozen, unused and recurrent parameters, and buffers that training changes."""

    def __init__(self):
        super().__init__()
        self.first, self.tied, self.frozen, self.unused = (nn.Linear(4, 4) for _ in range(4))
        self.tied.weight = self.first.weight
        self.frozen.requires_grad_(False)
        self.norm, self.recurrent = nn.BatchNorm1d(4), nn.GRU(4, 2)

    def forward(self, x, *, scale=1.0):
        return scale * self.recurrent(self.norm(self.frozen(self.tied(self.first(x).tanh()))))[0]


@pytest.mark.parametrize("kind", MATRICES_HELD)
def test_any_module_moves_only_within_its_subspace(kind):
    torch.manual_seed(0)
    module, x = Awkward().double(), torch.randn(9, 4, dtype=torch.float64)
    trainable = [parameter for parameter in module.parameters() if parameter.requires_grad]
    origin, wrapped = parameters_to_vector(trainable).detach(), Subspace(module, 6, kind)
    assert parameter_count(module) == 20 + 4 + 20 + 8 + 48
    assert parameter_count(wrapped) == 6
    torch.testing.assert_close(wrapped(x, scale=2), module(x, scale=2))

    optimizer, before = torch.optim.AdamW(wrapped.parameters(), 0.05), wrapped(x).square().sum()
    for _ in range(10):
        optimizer.zero_grad()
        wrapped(x).square().sum().backward()
        optimizer.step()
    assert wrapped(x).square().sum() < before
    assert torch.equal(parameters_to_vector(trainable), origin)
    assert wrapped.module.norm.num_batches_tracked == 13

    nn.utils.vector_to_parameters(origin + wrapped.projection(wrapped.phi).detach(), trainable)
    torch.testing.assert_close(wrapped(x), module(x))
    torch.testing.assert_close(wrapped.trained()(x), module(x))
    assert parameter_count(wrapped.trained()) == parameter_count(module)
    restored = Subspace(Awkward().double(), 6, kind, seed=5)
    restored.load_state_dict(wrapped.state_dict())
    torch.testing.assert_close(restored(x), wrapped(x))


def test_checkpointing_gives_no_plausible_gradient():
    class Checkpointed(nn.Sequential):
        def forward(self, x):
            return checkpoint(self[1], self[0](x), use_reentrant=True)

    wrapped = Subspace(Checkpointed(nn.Linear(2, 2), nn.Linear(2, 1)), 3)
    wrapped(torch.ones(2)).backward()
    assert wrapped.phi.grad.isnan().all()


class GroupSums(nn.Module):
    """1,000 numbers in groups, each of which must reach a given sum: one constraint a group."""

    def __init__(self, groups):
        super().__init__()
        self.values = nn.Parameter(torch.zeros(groups, 1000 // groups, dtype=torch.float64))

    def forward(self):
        return (self.values.sum(1) - torch.arange(1, len(self.values) + 1)).square().sum()


def least_loss(wrapped):
    optimizer = torch.optim.LBFGS([wrapped.phi], max_iter=100, line_search_fn="strong_wolfe")

    def loss():
        optimizer.zero_grad()
        value = wrapped()
        value.backward()
        return value.detach()

    optimizer.step(loss)
    return wrapped().item()


@pytest.mark.parametrize("kind", MATRICES_HELD)
@pytest.mark.parametrize("groups", [4, 10])
def test_a_known_intrinsic_dimension_is_recovered(kind, groups):
    dimensions = np.array([1, groups - 2, groups - 1, groups, groups + 1, 3 * groups])
    losses = np.array(
        [[least_loss(Subspace(GroupSums(groups), d, kind, seed)) for seed in range(3)] for d in dimensions]
    )
    assert (losses[dimensions >= groups] < 1e-5).all()
    assert (losses[dimensions < groups] > 1e-4).all()
    scores = np.exp(-losses)
    assert threshold(dimensions, scores.mean(1), scores.std(1, ddof=1), 1000, binary=True).d == groups
