"""Every job through every interface, beside its peers: `python -m benchmarks.matrix [JOB...] [CASE...]`.

Times are CPU time on one core. Python and gRPC are warm, and start from structures in memory. A command is
timed whole, with its start and its files. The profile is of `mp_2018`. Linux only.
"""

import shutil
import sys
import tempfile
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import psutil

import ooddetect
from benchmarks import data, peers
from benchmarks.cases import CASES, USUAL_CASES, Case
from benchmarks.measure import OODDETECT, duration, mean_seconds, one_core, run
from ooddetect.service.server import Server

LABELS = {"target": "target", "prediction": "prediction"}


class Job(NamedTuple):
    python: Callable[[Case, ooddetect.Profile], object]
    command: str
    rivals: Sequence[peers.Peer] = ()
    grpc: Callable[[Case, ooddetect.Client], object] | None = None
    applies: Callable[[Case], bool] = lambda _: True


def _has_many(case: Case) -> bool:
    return len(case.given) > 1


JOBS = {
    "read": Job(lambda c, _: ooddetect.read(c.cifs), "inspect {cifs} -o {out}.csv", peers.READING),
    "fit": Job(lambda c, _: ooddetect.fit(c.given, workers=1), "fit {given} -o {out}.ood", peers.DESCRIBING),
    "update": Job(
        lambda c, profile: profile.with_structures(c.given, workers=1),
        "fit --update {given} -o {copy}",
        peers.DESCRIBING,
    ),
    "score": Job(
        lambda c, profile: profile.score(c.given, workers=1),
        "score {profile} {given} -o {out}.parquet",
        peers.SCORING,
        lambda c, client: client.score(c.given),
    ),
    "explain": Job(
        lambda c, profile: profile.explain(c.few),
        "explain {profile} {few} --json",
        peers.EXPLAINING,
        lambda c, client: client.explain(c.few),
    ),
    "info": Job(
        lambda _, profile: profile.info(),
        "info {profile}",
        grpc=lambda _, client: client.info(),
        applies=lambda case: case.folder.name == USUAL_CASES[0],  # It takes no structures.
    ),
    "leakage": Job(
        lambda c, _: ooddetect.leakage(c.train, c.test, workers=1),
        "leakage {train} {test} -o {out}.csv",
        peers.MATCHING,
    ),
    "dedup": Job(
        lambda c, _: ooddetect.dedup(c.given, workers=1),
        "dedup {given} -o {out}.csv",
        peers.GROUPING,
        applies=_has_many,
    ),
    "split": Job(
        lambda c, _: ooddetect.split(c.given, "chemical-system", folds=5, workers=1).to_frame(),
        "split {given} --by chemical-system --folds 5 -o {out}.csv",
        peers.SPLITTING,
        applies=_has_many,
    ),
    "select": Job(
        lambda c, _: ooddetect.select(c.given, c.tenth, workers=1),
        "select {given} -n {tenth} -o {out}.csv",
        peers.SELECTING,
        applies=_has_many,
    ),
    "calibrate": Job(
        lambda c, profile: ooddetect.calibrate(profile, c.given, **LABELS, workers=1),
        "calibrate {profile} {given} --target target --prediction prediction -o {out}.ood",
        peers.CALIBRATING,
        applies=_has_many,
    ),
    "audit": Job(
        lambda c, _: ooddetect.audit(c.train, c.test, target="target", predictions="prediction", workers=1),
        "audit --train {train} --test {test} --target target --prediction prediction -o {out}.html",
        applies=_has_many,
    ),
}


def command_seconds(job: Job, case: Case, profile: Path) -> float:
    copy = shutil.copy(profile, case.folder) if "{copy}" in job.command else None
    places = {part: case.folder / f"{part}.parquet" for part in case.parts}
    places |= {"cifs": case.cifs, "out": case.folder / "out", "profile": profile, "copy": copy}
    words = [word.format(**places, tenth=case.tenth) for word in job.command.split()]
    return run(*OODDETECT, *words, *([] if words[0] in ("inspect", "info") else ["--workers", 1])).cpu


def show_row(name: str, *cells: str) -> None:
    print(f"{name:<11}", *(f"{cell:>9}" for cell in cells[:3]), "  ", *cells[3:], flush=True)


def main(folder: Path, jobs: dict[str, Job], cases: Sequence[str]) -> None:
    path = folder / "mp.ood"
    run(*OODDETECT, "fit", data.path_of("mp_2018.parquet"), "-o", path)
    profile, rehearsal = ooddetect.load(path), Case.of(folder / "rehearsal", data.load("wbm")[:60])
    with one_core(), Server([path], workers=1) as server, ooddetect.Client(server.address) as client:
        for job in jobs.values():  # Imports and the loading of kernels belong to the command's time.
            job.python(rehearsal, profile)
        client.explain(rehearsal.few)
        workers = psutil.Process().children()
        for title in cases:
            case = CASES[title](folder / title)
            print(f"\n{title}: {case}")
            show_row("", "Python", "command", "gRPC", "peers, and how many times Python's time they take")
            for name, job in jobs.items():
                if not job.applies(case):
                    continue
                ours = mean_seconds(partial(job.python, case, profile))
                show_row(
                    name,
                    duration(ours),
                    duration(command_seconds(job, case, path)),
                    duration(mean_seconds(partial(job.grpc, case, client), workers)) if job.grpc else "",
                    "; ".join(result.beside(ours) for result in peers.results(job.rivals, case)),
                )


if __name__ == "__main__":
    asked = sys.argv[1:]
    if unknown := [name for name in asked if name not in JOBS | CASES]:
        sys.exit(f"There is no job or case {unknown[0]!r}. Choose from: {', '.join(JOBS | CASES)}.")
    with tempfile.TemporaryDirectory() as temporary, warnings.catch_warnings(action="ignore"):
        main(
            Path(temporary),
            {name: JOBS[name] for name in asked if name in JOBS} or JOBS,
            [name for name in asked if name in CASES] or USUAL_CASES,
        )
