"""Prometheus metrics: how the server is doing."""

from collections.abc import Callable
from typing import TypeVar

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from ooddetect.service.drift import Drift

M = TypeVar("M")

LATENCY_BUCKETS_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)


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
        self.drift = Drift()
        self.registry.register(self.drift)

    def _add(self, kind: Callable[..., M], name: str, description: str, *labels: str, **options: object) -> M:
        return kind(name, description, labels, namespace="ooddetect", registry=self.registry, **options)
