"""The audits of the real data sets, whole and timed: python -m benchmarks.audit [NAME...]"""

import sys
import time
from collections.abc import Mapping
from typing import Any

import numpy as np

import ooddetect
from benchmarks.data import load, mp_holdout
from ooddetect.report.rendering import described


def jarvis_by(column: str, train: str, test: str) -> list[ooddetect.StructureBatch]:
    whole = load("jarvis_2021")
    return [whole[whole.columns[column] == value] for value in (train, test)]


def wbm() -> ooddetect.StructureBatch:
    whole = load("wbm")
    return whole[np.isfinite(whole.quantity("pred_alignn"))]


CASES = {
    "jarvis": (
        lambda: jarvis_by("split", "train", "test"),
        {"predictions": ["pred_alignn", "pred_cgcnn", "pred_cogn"]},
    ),
    "nitrides": (lambda: jarvis_by("family", "oxide", "nitride"), {"claim": "family"}),
    "mp-holdout": (mp_holdout, {}),
    "mp-wbm": (lambda: (load("mp_2018"), wbm()), {"predictions": "pred_alignn", "by": "step"}),
    "mp-jarvis": (lambda: (load("mp_2018"), load("jarvis_2021")), {}),
}


def show(figures: Mapping[str, Any]) -> None:
    print(*figures["summary"], sep="\n")
    for name, model in (figures["baselines"] | figures["models"]).items():
        print(f"  {name:<18} MAE {described(model['mae'])}")
        for column, strata in model["strata"].items():
            print(
                *(f"    {column} {value}: {described(s['error'])}" for value, s in strata.items()), sep="\n"
            )
    for family, found in figures["across_sources"].items():
        print(f"  offset, {family}: {described(found['offset'])}")


def main() -> None:
    for name in sys.argv[1:] or CASES:
        parts, options = CASES[name]
        train, test = parts()
        wall, cpu = time.perf_counter(), time.process_time()
        figures = ooddetect.audit(
            train, test, target="formation_energy_per_atom", unit="eV/atom", workers=1, **options
        )
        print(f"\n{name}: {time.perf_counter() - wall:.0f} s, {time.process_time() - cpu:.0f} s of CPU")
        show(figures)


if __name__ == "__main__":
    main()
