"""The server's work inside a worker process. The server itself never opens a profile or imports a plugin."""

import json
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import ooddetect
from ooddetect import plugins, results
from ooddetect.service.parcel import Parcel
from ooddetect.service.structures import decode_structures
from ooddetect.service.tables import encode_columns, encode_results
from ooddetect.service.v1 import scoring_pb2 as pb

WARM_UP_STRUCTURES = 8

Detectors = tuple[str, ...]  # Empty for all.


@dataclass(frozen=True)
class Tally:
    """What the metrics need to know of some results."""

    structures: int
    errors: int
    verdicts: dict[str, Counter[str]]  # by dimension, then status
    leaks: dict[str, Counter[bool | None]]  # by flag, then value


@dataclass(frozen=True)
class Scored:
    """Serialized parts of a ScoreResponse. Protobuf merges messages that are laid end to end."""

    results: bytes
    columns: bytes
    tally: Tally


@dataclass(frozen=True)
class Layout:
    columns: list[pb.Column]
    serialized: bytes
    dimensions: list[str]
    leak_flags: list[str]


class ServingTask:
    """A pool's task: `task(parcel, ServingTask.score, detectors)` runs that method."""

    def __init__(self, path: Path) -> None:
        from ooddetect.profile.tasks import start_scoring

        self._profile = ooddetect.load(path)
        self._score = start_scoring(path, self._profile.digest)
        # Kernels and indexes load on first use, which no caller should have to wait for.
        training = self._profile.training
        self._score(training[training.site_counts.argsort()[:WARM_UP_STRUCTURES]], None)
        self._layout = lru_cache(maxsize=32)(self._find_layout)

    def __call__(self, parcel: Parcel, method: Callable[..., Any], detectors: Detectors = ()) -> Any:
        return method(self, parcel, detectors)

    def score(self, parcel: Parcel, detectors: Detectors) -> Scored:
        layout = self._layout(detectors)
        values = self._score(decode_structures(parcel.unpack()), detectors or None).to_pydict()
        tally = Tally(
            structures=len(parcel),
            errors=len(parcel) - values["error"].count(None),
            verdicts={name: Counter(values[f"{name}_status"]) for name in layout.dimensions},
            leaks={name: Counter(values[name]) for name in layout.leak_flags},
        )
        return Scored(encode_results(values, layout.columns).SerializeToString(), layout.serialized, tally)

    def explain(self, parcel: Parcel, detectors: Detectors) -> list[str]:
        explanations = self._score(decode_structures(parcel.unpack()), detectors or None, True)
        return [json.dumps(explanation, ensure_ascii=False) for explanation in explanations]

    def describe(self, _: Parcel, detectors: Detectors) -> bytes:
        info = self._profile.info()
        summary = pb.Profile(hash=self._profile.digest, training_count=self._profile.size)
        for name, detector in info["detectors"].items():
            summary.detectors.add(name=name, description=detector["description"])
        return pb.DescribeProfileResponse(
            profile=summary,
            columns=self._layout(detectors).columns,
            info_json=json.dumps(info, ensure_ascii=False),
        ).SerializeToString()

    def broken_plugins(self, *_: object) -> dict[str, str]:
        return plugins.installed().broken

    def _find_layout(self, detectors: Detectors) -> Layout:
        schema = self._profile.schema(detectors or None)
        columns = encode_columns(schema)
        flags = [c.name for c in columns if c.type == pb.Column.TYPE_FLAG and c.name.startswith("leak_")]
        serialized = pb.ScoreResponse(columns=columns).SerializeToString()
        return Layout(columns, serialized, results.dimensions(schema), flags)
