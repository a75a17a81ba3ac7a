"""`ooddetect select`."""

import inspect
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ooddetect.cli import terminal
from ooddetect.cli.compare import tolerance_options
from ooddetect.cli.options import (
    COMPUTING,
    Output,
    Scheduler,
    SkipErrors,
    batch_run,
    option,
    protect,
    read_options,
    shared_options,
)

if TYPE_CHECKING:
    from ooddetect.crystal.tolerances import Tolerances
    from ooddetect.io import ReadOptions

# Here `--method` says how to choose, and not how the entries were computed.
_read_options: Any = partial(read_options)
_read_options.__signature__ = inspect.Signature(
    [parameter for name, parameter in inspect.signature(read_options).parameters.items() if name != "method"]
)


@shared_options(**COMPUTING | {"reading": _read_options}, tolerances=tolerance_options)
def select(
    inputs: Annotated[
        list[str],
        typer.Argument(metavar="INPUT...", help="Files, folders and archives, or a profile's training set."),
    ],
    count: Annotated[int, option("How many to choose.", "N", "-n", "--number")],
    method: Annotated[str, option("`diverse` or `random`.", "NAME")] = "diverse",
    profile: Annotated[
        Path | None, option("Choose what extends this training set.", "PROFILE", "--profile")
    ] = None,
    seed: Annotated[int, option("Of the random draws.", "N")] = 0,
    output: Output = None,
    kept: Annotated[Path | None, option("Write the structures as .parquet, .extxyz or .cif.", "FILE")] = None,
    keep: Annotated[str | None, option("Carry these input columns into the table.", "A,B")] = None,
    skip_errors: SkipErrors = False,
    scheduler: Scheduler = None,
    *,
    workers: int,
    reading: "ReadOptions",
    tolerances: "Tolerances | None",
) -> None:
    """Choose a diverse or a random subset without duplicates."""
    from ooddetect.cli.keep import KeptColumns
    from ooddetect.coverage.candidates import Candidates
    from ooddetect.coverage.selection import Request, Selection, as_profile
    from ooddetect.io.write import require_writable, write_structures
    from ooddetect.profile.profile import Profile, load

    request = Request(count, method, seed)
    protect([*inputs, *reading.joined, *filter(None, [profile])], output, kept)
    terminal.compile_once()
    known = load(profile) if profile else None
    source = as_profile(inputs, vars(reading)) or terminal.read_whole(inputs, reading)
    given = source.training if isinstance(source, Profile) else source
    names = [name.strip() for name in keep.split(",")] if keep else []
    list(KeptColumns(names).watch([given[:1]]))  # A missing column is refused before the work.
    if kept:  # Where there are crystals, only they are chosen.
        require_writable(given[:0] if given.crystals.any() else given[given.ok], kept)
    with batch_run(output or kept, scheduler), terminal.progress("Describing", len(given)) as advance:
        candidates = Candidates(
            source,
            known,
            tolerances,
            skip_errors=skip_errors,
            workers=workers,
            threads=workers,
            progress=advance,
        )
        selection = Selection(candidates, request)

    columns = KeptColumns(names)
    (chosen,) = columns.watch([selection.structures()])
    terminal.write_table(output, columns.add_to(selection.table()))
    if kept:
        write_structures(chosen, kept)
    for sentence in (selection.summary(), *candidates.notices):
        terminal.say(sentence)
