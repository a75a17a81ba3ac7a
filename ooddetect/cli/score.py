"""`ooddetect score`."""

import sys
import tempfile
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ooddetect.cli import terminal
from ooddetect.cli.options import (
    COMPUTING,
    Detectors,
    Output,
    Scheduler,
    batch_run,
    option,
    protect,
    shared_options,
)
from ooddetect.errors import SettingsError

if TYPE_CHECKING:
    import pyarrow as pa

    from ooddetect.batch import StructureBatch
    from ooddetect.io import ReadOptions
    from ooddetect.service.client import Client


def _server_options(
    server: Annotated[
        str | None, option("Score through a server; give no PROFILE.", "HOST:PORT", panel="Server")
    ] = None,
    profile: Annotated[str | None, option("Which of its profiles to use.", "NAME", panel="Server")] = None,
    token: Annotated[
        str | None, option("Its bearer token.", "TOKEN", panel="Server", envvar="OODDETECT_TOKEN")
    ] = None,
    ca_file: Annotated[Path | None, option("Use TLS, and trust this CA.", "PEM", panel="Server")] = None,
    cert_file: Annotated[Path | None, option("A client certificate.", "PEM", panel="Server")] = None,
    key_file: Annotated[Path | None, option("The key of that certificate.", "PEM", panel="Server")] = None,
) -> "tuple[Client, str | None] | None":
    if not server:
        if profile:
            raise SettingsError(
                "--profile names one of a server's profiles. Give a profile file as the first argument."
            )
        return None
    from ooddetect.service.client import Client

    return Client(server, token=token, ca_file=ca_file, cert_file=cert_file, key_file=key_file), profile


@shared_options(**COMPUTING, remote=_server_options)
def score(
    arguments: Annotated[
        list[str],
        typer.Argument(metavar="PROFILE INPUT...", help="A profile, then files, folders and archives."),
    ],
    output: Output = None,
    detectors: Detectors = None,
    fail_on: Annotated[
        str | None, option("Exit with 1 on: out, near, unknown, invalid, duplicate, ...", "A,B")
    ] = None,
    keep: Annotated[
        str, option("Carry these input columns into the result.", "COL,...", show_default=False)
    ] = "",
    reference: Annotated[
        list[str] | None, option("Look for matches in this set too; may be repeated.", "INPUT")
    ] = None,
    group: Annotated[
        str | None, option("The column that names each entry's run, for leak_group.", "COL")
    ] = None,
    triage: Annotated[
        bool, option("Count the valid, unique, novel and in-distribution rows.", None, "--triage")
    ] = False,
    by: Annotated[str | None, option("Count them for each value of this column.", "COL")] = None,
    skip_errors: Annotated[
        bool, option("Leave out reference entries that can't be used.", None, "--skip-errors")
    ] = False,
    scheduler: Scheduler = None,
    report: Annotated[
        Path | None, option("Also write a page to look through the results.", "FILE.html")
    ] = None,
    *,
    workers: int,
    reading: "ReadOptions",
    remote: "tuple[Client, str | None] | None",
) -> None:
    """Tell, for each structure, in which way it is new and whether it leaked."""
    from ooddetect.cli.keep import KeptColumns
    from ooddetect.cli.summary import FailOn, Summary
    from ooddetect.io import ReadReport, stream

    inputs = arguments if remote else arguments[1:]
    if not inputs:
        raise SettingsError("Give a profile and at least one input: ooddetect score PROFILE INPUT...")
    if remote and (reference or group or scheduler):
        raise SettingsError("--reference, --group and --scheduler need a profile file, not --server.")
    protect([*arguments, *(reference or ()), *reading.joined], output, report)
    found, kept = ReadReport(), KeptColumns([name.strip() for name in keep.split(",") if name.strip()])
    batches: Iterable[StructureBatch] = stream(inputs, reading, found)
    triaged = list(batches) if triage or by or reference else None  # Uniqueness needs all of them at once.

    if by and triaged and not any(by in batch.columns for batch in triaged):
        raise SettingsError(
            f"The input has no column {by!r}. It has: {', '.join(triaged[0].columns) or 'none'}."
        )

    with ExitStack() as stack:
        if remote:
            client = stack.enter_context(remote[0])
            names = detectors.split(",") if detectors else None
            scored = client.score_batches(kept.watch(triaged or batches), names, remote[1])
        else:
            from ooddetect.profile.storage import ProfileFile
            from ooddetect.profile.tasks import ScoringPool

            terminal.note_first_run()
            path = Path(arguments[0])
            if reference or group:
                known = {
                    "./training" if name == "training" else name: terminal.read_whole(
                        [name], replace(reading, join=None)
                    )
                    for name in reference or ()
                }
                path, detectors = _extended(path, detectors, known, group, workers, skip_errors, stack), None
            stack.enter_context(batch_run(output, scheduler))
            scored = stack.enter_context(ScoringPool(ProfileFile(path), detectors, workers)).map(
                kept.watch(triaged or batches)
            )
        tables = map(kept.add_to, scored)
        first = next(tables)
        summary, seen = Summary(first.schema), []
        checks = FailOn(fail_on, summary, all_detectors=not detectors) if fail_on is not None else None
        write = stack.enter_context(terminal.table_output(output, first.schema, preview=False))
        with terminal.progress("Scoring", found.expected_total) as advance:
            for table in chain([first], tables):
                write(table)
                summary.add(table)
                advance(len(table))
                seen += [table] if triaged or report else []

    for warning in found.warnings():
        terminal.say(warning)
    summary.errors.report()
    if report:
        import pyarrow as pa

        from ooddetect.report import write_scores_page

        write_scores_page(pa.concat_tables(seen), report, ", ".join(Path(name).name for name in inputs[:3]))
    readable = output is None and sys.stdout.isatty()
    if readable:
        summary.print_rows(terminal.console())
    print(*summary.lines(), sep="\n", file=sys.stdout if readable else sys.stderr)
    if triaged:
        _print_triage(triaged, seen, by, workers, to_stderr=not readable)
    if checks and (failures := checks.failures()):
        terminal.say(f"Failed --fail-on {fail_on}: {'; '.join(failures)}.")
        raise typer.Exit(1)


def _extended(
    path: Path,
    detectors: str | None,
    references: "dict[str, StructureBatch]",
    group: str | None,
    workers: int,
    skip_errors: bool,
    stack: ExitStack,
) -> Path:
    """Return a temporary profile that also knows the references and the groups."""
    import ooddetect

    profile = ooddetect.load(path, detectors)
    profile = profile.with_references(references, workers=workers, skip_errors=skip_errors)
    if group:
        profile = profile.with_detectors("leak_group", config={"leak_group": {"column": group}}, workers=1)
    extended = Path(stack.enter_context(tempfile.TemporaryDirectory()), path.name)
    profile.save(extended)
    return extended


def _print_triage(
    batches: "list[StructureBatch]", tables: "list[pa.Table]", by: str | None, workers: int, to_stderr: bool
) -> None:
    import pyarrow as pa

    from ooddetect.batch import StructureBatch
    from ooddetect.comparison.triage import triage_table

    counts = triage_table(StructureBatch.concatenate(batches), pa.concat_tables(tables), by, workers)
    out = terminal.console(to_stderr)
    out.print("\nEach count is of the rows that also pass those to its left:")
    out.print(terminal.grid(counts.schema.names, (row.values() for row in counts.to_pylist())))
