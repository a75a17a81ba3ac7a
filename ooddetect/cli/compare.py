"""`ooddetect leakage` and `ooddetect dedup`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ooddetect.cli import terminal
from ooddetect.cli.options import (
    COMPUTING,
    Inputs,
    Output,
    Scheduler,
    SkipErrors,
    batch_run,
    option,
    protect,
    shared_options,
)
from ooddetect.errors import InputError

if TYPE_CHECKING:
    from ooddetect.batch import StructureBatch
    from ooddetect.crystal.tolerances import Tolerances
    from ooddetect.io import ReadOptions

_matching = partial(option, panel="Matching")


def tolerance_options(
    preset: Annotated[
        str | None, _matching("`standard`, or `strict`: tight, with no rescaling.", "NAME")
    ] = None,
    length: Annotated[
        float | None, _matching("Relative; 0.2 as standard.", "X", "--length-tolerance", "--ltol")
    ] = None,
    angle: Annotated[
        float | None, _matching("Degrees; 5 as standard.", "X", "--angle-tolerance", "--angle-tol")
    ] = None,
    site: Annotated[
        float | None, _matching("In (V/N)^⅓; 0.3 as standard.", "X", "--site-tolerance", "--stol")
    ] = None,
    primitive: Annotated[
        float | None, _matching("Å, in finding the primitive cell; 0.26.", "X", "--primitive-tolerance")
    ] = None,
    occupancy: Annotated[float | None, _matching("0.1 as standard.", "X", "--occupancy-tolerance")] = None,
    rescale: Annotated[
        bool | None, _matching("Compare at equal volumes.", None, "--rescale/--no-rescale")
    ] = None,
) -> "Tolerances | None":
    changes = {name: value for name, value in locals().items() if name != "preset"}
    from ooddetect.crystal.tolerances import asked_tolerances

    return asked_tolerances(preset, changes)


@shared_options(**COMPUTING, tolerances=tolerance_options)
def leakage(
    train: Annotated[str, typer.Argument(metavar="TRAIN", help="A file, folder or archive.")],
    test: Annotated[str, typer.Argument(metavar="TEST", help="Another.")],
    output: Output = None,
    group: Annotated[
        str | None, option("Also count test entries whose run, by this column, is in training.", "COL")
    ] = None,
    skip_errors: SkipErrors = False,
    scheduler: Scheduler = None,
    *,
    workers: int,
    reading: "ReadOptions",
    tolerances: "Tolerances | None",
) -> None:
    """List every test structure that is the same crystal as a training structure."""
    from ooddetect.comparison.collection import STANDARD, Collection
    from ooddetect.comparison.jobs import leakage_table

    protect([train, test], output)
    terminal.compile_once()
    with batch_run(output, scheduler):
        known, tested = (
            Collection.of(terminal.read_whole([path], reading), skip_errors, workers)
            for path in (train, test)
        )
        shared = _shared_groups(known.batch, tested.batch, group) if group else None
        pairs = leakage_table(known, tested, tolerances or STANDARD)
    terminal.write_table(output, pairs)
    leaked, size = len(set(pairs["test_id"].to_pylist())), len(tested.batch)
    terminal.say(
        f"{leaked:,} of {size:,} test structures ({leaked / size:.1%}) match one of {len(known.batch):,} "
        f"training structures, in {len(pairs):,} pairs."
    )
    if shared:
        terminal.say(shared)


@shared_options(**COMPUTING, tolerances=tolerance_options)
def dedup(
    inputs: Inputs,
    output: Output = None,
    pairs: Annotated[Path | None, option("Also write every matching pair.", "TABLE")] = None,
    kept: Annotated[
        Path | None, option("Write the representatives as .parquet, .extxyz or .cif.", "FILE")
    ] = None,
    skip_errors: SkipErrors = False,
    scheduler: Scheduler = None,
    *,
    workers: int,
    reading: "ReadOptions",
    tolerances: "Tolerances | None",
) -> None:
    """Group the structures that are the same crystal, and choose which to keep."""
    from ooddetect.comparison.jobs import Deduplication
    from ooddetect.io.write import require_writable, write_structures

    protect(inputs, output, pairs, kept)
    terminal.compile_once()
    batch = terminal.read_whole(inputs, reading)
    if kept:
        require_writable(batch[:0], kept)
    with batch_run(output or pairs or kept, scheduler):
        found = Deduplication(batch, tolerances, skip_errors, workers)
        matches = found.pairs() if pairs else None
    terminal.write_table(output, found.table())
    if matches is not None:
        terminal.write_table(pairs, matches)
    if kept:
        write_structures(batch[sorted(found.collection.places[found.kept])], kept)

    size, count = len(found.groups), int(found.kept.sum())
    terminal.say(
        f"Kept {count:,} of {size:,} structures: {size - count:,} are duplicates, "
        f"in {len(set(found.groups)):,} groups in all."
    )
    if found.notice:
        terminal.say(found.notice)
    compared, groups = found.ladder()
    steps = ", ".join(f"{compared - count:,} at {name}" for name, count in groups.items())
    part = "" if compared == size else f", among the {compared:,} that are not large frames"
    terminal.say(f"Structures beyond the first of their group, by tolerance{part}: {steps}.")


def _shared_groups(train: "StructureBatch", test: "StructureBatch", column: str) -> str:
    """Count the rows that `score` flags as `leak_group`."""
    from ooddetect.detectors.leaks.shared import GroupLeak
    from ooddetect.features import Features
    from ooddetect.profile.fitting import fit_to

    if not (train.states(column).all() and test.states(column).all()):
        raise InputError(f"Not every entry has a value in the column {column!r}. Add it with --join.")
    fit_to([detector := GroupLeak({"column": column})], Features(train))
    shared = int(detector.score(Features(test)).columns[GroupLeak.name].sum())
    return f"{shared:,} of {len(test):,} test structures share their {column} with training."
