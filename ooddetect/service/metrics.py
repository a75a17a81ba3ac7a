"""Prometheus metrics: how the server is doing, and how the queries drift from the training set."""

import threading
from collections.abc import Callable
from typing import TypeVar

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from ooddetect.service.task import Tally

M = TypeVar("M")

LATENCY_BUCKETS_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)
SHARE_MEMORY_STRUCTURES = 1_000


class RunningShare:
    """A gauge of how often something holds, in which a structure's weight fades as later ones arrive."""

    def __init__(self, gauge: Gauge) -> None:
        self._gauge = gauge
        self._sums: dict[tuple[str, ...], tuple[float, float]] = {}
        self._lock = threading.Lock()

    def add(self, labels: tuple[str, ...], hits: int, total: int) -> None:
        if not total:
            return
        kept = (1 - 1 / SHARE_MEMORY_STRUCTURES) ** total
        with self._lock:
            old_hits, old_total = self._sums.get(labels, (0, 0))
            self._sums[labels] = sums = kept * old_hits + hits, kept * old_total + total
            self._gauge.labels(*labels).set(sums[0] / sums[1])


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.requests = self._add(Counter, "requests", "Requests answered.", "method", "code")
        self.latency = self._add(
            Histogram, "request_seconds", "Time to answer.", "method", buckets=LATENCY_BUCKETS_SECONDS
        )
        self.queued = self._add(Gauge, "queued_structures", "Structures waiting or being scored.")
        self.profile_loads = self._add(Counter, "profile_loads", "Attempts to load.", "profile", "outcome")
        self._structures = self._add(Counter, "structures", "Structures answered.", "profile")
        self._errors = self._add(Counter, "structure_errors", "Structures answered with an error.", "profile")
        self._verdicts = self._add(Counter, "verdicts", "Verdicts given.", "profile", "dimension", "status")
        self._leaks = self._add(Counter, "leaks", "Leak flags raised.", "profile", "flag")
        self._out_share = RunningShare(
            self._add(
                Gauge, "out_share", "Recent share of known verdicts that are out.", "profile", "dimension"
            )
        )
        self._leak_share = RunningShare(
            self._add(
                Gauge, "leak_share", "Recent share of checked structures that leaked.", "profile", "flag"
            )
        )

    def count(self, profile: str, tally: Tally) -> None:
        self._structures.labels(profile).inc(tally.structures)
        self._errors.labels(profile).inc(tally.errors)
        for dimension, statuses in tally.verdicts.items():
            for status, count in statuses.items():
                self._verdicts.labels(profile, dimension, status).inc(count)
            self._out_share.add((profile, dimension), statuses["out"], statuses.total() - statuses["unknown"])
        for flag, values in tally.leaks.items():
            self._leaks.labels(profile, flag).inc(values[True])
            self._leak_share.add((profile, flag), values[True], values[True] + values[False])

    def _add(self, kind: Callable[..., M], name: str, description: str, *labels: str, **options: object) -> M:
        return kind(name, description, labels, namespace="ooddetect", registry=self.registry, **options)
