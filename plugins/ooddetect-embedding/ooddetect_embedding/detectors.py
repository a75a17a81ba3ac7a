"""New to a model: the mean distance to the nearest training structures in its embedding space."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from ooddetect import Feature, Features, Scores, StructureBatch
from ooddetect.detectors.distance import Scaler
from ooddetect.detectors.knn import KnnDetector
from ooddetect.errors import InputError, PluginError

PROBE_COUNT = 4  # training structures that are embedded again before scoring
MAX_PROBE_DISTANCE = 0.01  # leaves room for the rounding of another device


class EmbeddingDetector(KnnDetector):
    """Give it a `name`, and write `embed`."""

    options: ClassVar[dict[str, Any]] = {"k": 5, "normalize": False}

    def __init_subclass__(cls) -> None:
        cls.columns = {f"{cls.name}_distance": float, f"{cls.name}_nearest": str}

    def embed(self, batch: StructureBatch) -> ArrayLike:
        """Return one vector for each structure."""
        raise NotImplementedError

    def features(self) -> Sequence[Feature[Any]]:
        return (Feature(f"{self.name}.embed", self._vectors, self.version),)

    def fit_scaler(self, blocks: list[np.ndarray]) -> Scaler:
        """One factor for all axes keeps the model's own geometry."""
        (vectors,) = blocks
        radius = np.sqrt(vectors.var(axis=0).sum()) or 1.0
        return Scaler(vectors.mean(axis=0), np.full(vectors.shape[1], 1 / radius))

    def score(self, features: Features) -> Scores:
        scores = super().score(features)
        if self._has_drifted:
            raise PluginError(
                "its `embed` gives other vectors than at `fit`: the model changed, or is not deterministic. "
                f"After a change, run `ooddetect refit PROFILE --detectors {self.name}`"
            )
        return scores

    @cached_property
    def _has_drifted(self) -> bool:
        _, distances = self.neighbors(Features(self.training[:PROBE_COUNT]))
        return bool(distances[:, 0].max() > MAX_PROBE_DISTANCE)

    def _vectors(self, features: Features) -> np.ndarray:
        vectors = np.asarray(self.embed(features.batch), np.float64)
        if vectors.ndim != 2 or len(vectors) != len(features) or not vectors.size:
            raise InputError(
                f"{self.name} got shape {vectors.shape} for {len(features)} structures. Give a vector each."
            )
        if not np.isfinite(vectors).all():
            raise InputError(f"its vector for {self.name} is missing, or not finite. Give finite numbers.")
        if self.settings["normalize"]:
            return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), np.finfo(float).tiny)
        return vectors


class ColumnEmbedding(EmbeddingDetector):
    """Distance to the nearest training structures, in a column of a model's embeddings."""

    name = "embedding"
    by_default = False
    needs_geometry = False
    options: ClassVar[dict[str, Any]] = EmbeddingDetector.options | {"column": "embedding"}

    def inputs(self) -> Sequence[str]:
        return (self.settings["column"],)

    def embed(self, batch: StructureBatch) -> np.ndarray:
        column = batch.columns[self.settings["column"]]
        if column.dtype == object:
            raise InputError(
                f"its column {self.settings['column']!r} holds text. Give lists of numbers, as in Parquet."
            )
        return column
