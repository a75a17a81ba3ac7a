"""One run: a network trained directly or in a subspace, and measured on the test part."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from sklearn.metrics import mean_absolute_error, roc_auc_score
from torch import Tensor, nn

from ooddetect.errors import SettingsError
from ooddetect_subspace.batches import GraphBatch, collate
from ooddetect_subspace.data import Dataset
from ooddetect_subspace.models import model_called
from ooddetect_subspace.wrapper import Subspace

WEIGHT_DECAY = 1e-5
CHECKPOINTS = 5

Loss = Callable[[Tensor, Tensor], Tensor]


@dataclass(frozen=True)
class Run:
    model: str
    width: int
    fraction: float
    subset: str  # random, diverse or, at a fraction of 1, all
    projection: str  # or direct
    d: int
    seed: int
    epochs: int
    batch_size: int
    learning_rate: float


class Outcome(NamedTuple):
    """Metrics are the MAE or the ROC-AUC, and NaN for a run that diverged."""

    test: float
    val: float
    training_size: int
    cpu_seconds: float


def device_called(name: str) -> torch.device:
    kind, _, index = name.partition(":")
    if name != "cpu" and not (kind == "cuda" and (name == "cuda" or index.isdecimal())):
        raise SettingsError(f"There is no device {name!r}. Choose cpu, cuda or cuda:N.")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise SettingsError(
            f"Can't use {name}: torch {torch.__version__} finds {torch.cuda.device_count()} CUDA devices. "
            "Use --device cpu, or check the GPU's driver and that torch was built for CUDA."
        )
    return torch.device(name)


def network_of(run: Run) -> nn.Module:
    """The seed alone decides θ₀, so all runs of a curve start from the same network."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(run.seed)
        network = model_called(run.model)(run.width)
        projection_seed = int(torch.randint(2**31, ()))
    return (
        network if run.projection == "direct" else Subspace(network, run.d, run.projection, projection_seed)
    )


def optimizer_of(network: nn.Module, rate: float) -> torch.optim.Optimizer:
    trained = [parameter for parameter in network.parameters() if parameter.requires_grad]
    return torch.optim.AdamW(trained, rate, weight_decay=WEIGHT_DECAY, fused=True)


def step(
    network: nn.Module, optimizer: torch.optim.Optimizer, loss: Loss, graphs: GraphBatch, y: Tensor
) -> None:
    optimizer.zero_grad()
    loss(network(graphs), y).backward()
    optimizer.step()


def train(run: Run, data: Dataset, device: torch.device) -> Outcome:
    """The test metric is that of the checkpoint with the best validation metric."""
    graphs = data.graphs(model_called(run.model).uses_angles)
    rows, binary = data.training_rows(run.fraction, run.subset, run.seed), data.binary
    started = time.process_time()
    mean, scale = (0.0, 1.0) if binary else (data.values[rows].mean(), data.values[rows].std() or 1.0)
    targets = torch.tensor((data.values - mean) / scale, dtype=torch.float32, device=device)
    loss: Loss = nn.functional.binary_cross_entropy_with_logits if binary else nn.functional.l1_loss
    metric, sign = (roc_auc_score, -1) if binary else (mean_absolute_error, 1)

    network, shuffler = network_of(run).to(device), np.random.default_rng(run.seed)
    optimizer, steps = optimizer_of(network, run.learning_rate), math.ceil(len(rows) / run.batch_size)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, run.learning_rate, run.epochs * steps)

    @torch.no_grad()
    def measure(part: str) -> float:
        held_out = data.parts[part]
        batches = np.array_split(held_out, math.ceil(len(held_out) / run.batch_size))
        outputs = torch.cat([network(collate(graphs, batch, device)) for batch in batches]).cpu().numpy()
        return (
            float(metric(data.values[held_out], mean + scale * outputs))
            if np.isfinite(outputs).all()
            else math.nan
        )

    checkpoints = {math.ceil(run.epochs * k / CHECKPOINTS) for k in range(1, CHECKPOINTS + 1)}
    val = test = math.nan
    for epoch in range(1, run.epochs + 1):
        for batch in np.array_split(shuffler.permutation(rows), steps):
            step(network, optimizer, loss, collate(graphs, batch, device), targets[batch])
            schedule.step()
        if epoch in checkpoints:
            latest = measure("val")
            if math.isnan(latest):
                val = test = math.nan
                break
            if math.isnan(val) or sign * latest < sign * val:
                val, test = latest, measure("test")
    return Outcome(test, val, len(rows), time.process_time() - started)
