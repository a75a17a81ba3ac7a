"""How a campaign's structures compare with the training set, as Prometheus metrics."""

import threading
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

SHARE_MEMORY_STRUCTURES = 1_000


class Tally(NamedTuple):
    """What the metrics need to know of some results: a value for each structure."""

    errors: list[bool]
    verdicts: dict[str, list[str]]  # statuses, by dimension
    leaks: dict[str, list[float]]  # 1, 0 or NaN, by flag


@dataclass
class Share:
    """How often something holds. A structure's weight fades as later ones arrive."""

    hits: float = 0.0
    total: float = 0.0

    def add(self, hits: int, total: int) -> None:
        kept = (1 - 1 / SHARE_MEMORY_STRUCTURES) ** total
        self.hits, self.total = kept * self.hits + hits, kept * self.total + total


@dataclass
class Campaign:
    """What one profile has answered."""

    structures: int = 0
    errors: int = 0
    verdicts: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    leaks: Counter[str] = field(default_factory=Counter)
    out_shares: dict[str, Share] = field(default_factory=lambda: defaultdict(Share))
    leak_shares: dict[str, Share] = field(default_factory=lambda: defaultdict(Share))

    def add(self, tally: Tally) -> None:
        self.structures += len(tally.errors)
        self.errors += sum(tally.errors)
        for dimension, statuses in tally.verdicts.items():
            counts = self.verdicts[dimension]
            for status in statuses:
                counts[status] += 1
            self.out_shares[dimension].add(statuses.count("out"), len(statuses) - statuses.count("unknown"))
        for flag, values in tally.leaks.items():
            self.leaks[flag] += (raised := values.count(1))
            self.leak_shares[flag].add(raised, raised + values.count(0))


class Drift(Collector):
    """Counts in plain numbers until it is scraped, as a labelled metric for each would slow small calls."""

    def __init__(self) -> None:
        self._campaigns: dict[str, Campaign] = defaultdict(Campaign)
        self._lock = threading.Lock()

    def count(self, profile: str, tally: Tally) -> None:
        with self._lock:
            self._campaigns[profile].add(tally)

    def collect(self) -> list[Metric]:
        structures = _counter("structures", "Structures answered.")
        errors = _counter("structure_errors", "Structures answered with an error.")
        verdicts = _counter("verdicts", "Verdicts given.", "dimension", "status")
        leaks = _counter("leaks", "Leak flags raised.", "flag")
        out_share = _gauge("out_share", "Recent share of known verdicts that are out.", "dimension")
        leak_share = _gauge("leak_share", "Recent share of checked structures that leaked.", "flag")
        with self._lock:
            for profile, campaign in self._campaigns.items():
                structures.add_metric([profile], campaign.structures)
                errors.add_metric([profile], campaign.errors)
                for dimension, counts in campaign.verdicts.items():
                    for status, count in counts.items():
                        verdicts.add_metric([profile, dimension, status], count)
                for flag, count in campaign.leaks.items():
                    leaks.add_metric([profile, flag], count)
                for gauge, shares in (out_share, campaign.out_shares), (leak_share, campaign.leak_shares):
                    for name, share in shares.items():
                        if share.total:
                            gauge.add_metric([profile, name], share.hits / share.total)
        return [structures, errors, verdicts, leaks, out_share, leak_share]


def _counter(name: str, description: str, *labels: str) -> CounterMetricFamily:
    return CounterMetricFamily(f"ooddetect_{name}", description, labels=["profile", *labels])


def _gauge(name: str, description: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"ooddetect_{name}", description, labels=["profile", *labels])
