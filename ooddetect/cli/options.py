"""Options that several commands share."""

import functools
import inspect
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ooddetect.errors import InputError

if TYPE_CHECKING:
    from ooddetect.io import ReadOptions


def option(
    description: str, metavar: str | None = None, *names: str, panel: str | None = None, **more: Any
) -> Any:
    return typer.Option(*names, help=description, metavar=metavar, rich_help_panel=panel, **more)


Inputs = Annotated[
    list[str], typer.Argument(metavar="INPUT...", help="Files, folders and archives; - is standard input.")
]
ProfilePath = Annotated[Path, typer.Argument(metavar="PROFILE", help="A file from `ooddetect fit`.")]
Output = Annotated[Path | None, option("Write .parquet, .csv or .jsonl.", "TABLE", "-o", "--output")]
Detectors = Annotated[str | None, option("Use only these; `leakage` stands for all leak flags.", "A,B")]
SkipErrors = Annotated[bool, option("Leave out entries that can't be used.", None, "--skip-errors")]
AsJson = Annotated[bool, option("Print JSON.", None, "--json")]
_reading = functools.partial(option, panel="Reading")


def shared_options(**groups: Callable[..., Any]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command each group's parameters as options, and its result if the command takes that."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        own = inspect.signature(command).parameters
        added = {name: inspect.signature(group).parameters for name, group in groups.items()}

        @functools.wraps(command)
        def run(**given: Any) -> None:
            results = {
                name: groups[name](**{key: given.pop(key) for key in keys}) for name, keys in added.items()
            }
            command(**given, **{name: result for name, result in results.items() if name in own})

        parameters = [p for name, p in own.items() if name not in groups] + [
            p for keys in added.values() for p in keys.values()
        ]
        run.__signature__ = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in parameters])  # type: ignore[attr-defined]
        run.__annotations__ = {p.name: p.annotation for p in parameters}
        return run

    return decorate


def plugin_files(
    plugin: Annotated[
        list[Path] | None, option("Use a Python file as a plugin; may be repeated.", "FILE.py")
    ] = None,
) -> None:
    if plugin:
        from ooddetect.plugins import add_files

        add_files(plugin)


def worker_count(
    workers: Annotated[int | None, option("How many cores to use.", "N", min=1, show_default="all")] = None,
) -> int:
    from ooddetect.workers import all_cores

    return workers or all_cores()


def read_options(
    temperature: Annotated[float | None, _reading("For entries that state none.", "K")] = None,
    pressure: Annotated[float | None, _reading("For entries that state none.", "GPA")] = None,
    database: Annotated[str | None, _reading("For entries that state none, such as MP.", "NAME")] = None,
    method: Annotated[str | None, _reading("For entries that state none, such as PBE.", "NAME")] = None,
    modality: Annotated[
        str | None, _reading("For entries that state none, such as computed.", "NAME")
    ] = None,
    join: Annotated[
        list[Path] | None, _reading("Add a table's columns, by id; may be repeated.", "FILE")
    ] = None,
    id_column: Annotated[str | None, _reading("The column of ids.", "COL")] = None,
    temperature_column: Annotated[str | None, _reading("The column of temperatures.", "COL")] = None,
    temperature_unit: Annotated[str | None, _reading("K, C or F.", "UNIT")] = None,
    pressure_column: Annotated[str | None, _reading("The column of pressures.", "COL")] = None,
    pressure_unit: Annotated[
        str | None, _reading("GPa, MPa, kPa, Pa, kbar, bar, atm or eV/A3.", "UNIT")
    ] = None,
    format: Annotated[str | None, _reading("Read every file as this format.", "NAME")] = None,
) -> "ReadOptions":
    given = dict(locals())
    from ooddetect.io import ReadOptions

    return ReadOptions(**given)


Scheduler = Annotated[str | None, option("Run on the Dask cluster of this scheduler.", "ADDRESS")]


@contextmanager
def batch_run(output: Path | None, address: str | None) -> Iterator[None]:
    """Use the cluster, if there is one, and keep finished chunks beside the output."""
    from ooddetect.workers.execution import scheduler
    from ooddetect.workers.journal import resumable

    with scheduler(address) if address else nullcontext(), resumable(output) if output else nullcontext():
        yield


COMPUTING: dict[str, Callable[..., Any]] = {
    "plugins": plugin_files,
    "workers": worker_count,
    "reading": read_options,
}


def protect(inputs: Iterable[str | Path], *outputs: Path | None) -> None:
    """Refuse, before any work, outputs that can't be written or that would replace an input or each other."""
    taken = {os.path.realpath(path) for path in inputs}
    for output in filter(None, outputs):
        if os.path.realpath(output) in taken:
            raise InputError(
                f"Writing {output} would replace a file that this command uses. Choose another name."
            )
        if output.is_dir() or not output.parent.is_dir():
            raise InputError(
                f"Can't write {output}: it is a folder, or in one that doesn't exist. Choose another name."
            )
        taken.add(os.path.realpath(output))
