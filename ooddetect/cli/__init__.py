"""The command line. Commands import what they need when they run, so that `--help` answers at once."""

import atexit
import gc
import logging
import os
import signal
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from ooddetect import __version__
from ooddetect.cli import (
    audit,
    calibrate,
    compare,
    demo,
    explain,
    fit,
    info,
    inspect,
    plugins,
    score,
    select,
    serve,
    split,
)
from ooddetect.errors import OODDetectError

COMMANDS: dict[str, list[Callable[..., None]]] = {
    "Start here": [demo.demo],
    "Profiles": [fit.fit, fit.refit, info.info, score.score, explain.explain, serve.serve],
    "Data sets": [inspect.inspect, compare.leakage, compare.dedup, select.select],
    "Evaluation": [split.split, audit.audit, audit.ablate, calibrate.calibrate],
}


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"ooddetect {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Tell in which way crystals are new to a training set, and whether they leaked."""


def build_app(arguments: list[str]) -> typer.Typer:
    app = typer.Typer(
        callback=_root, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
    )
    for panel, commands in COMMANDS.items():
        for command in commands:
            app.command(rich_help_panel=panel)(command)
    app.add_typer(plugins.app, name="plugins", rich_help_panel="Extending")
    if not any(arguments[:1] == [command.__name__] for commands in COMMANDS.values() for command in commands):
        from ooddetect.plugins import installed

        installed(built_in=False).call("ooddetect_commands", app)
    return app


def main() -> None:
    # `--workers` decides how many cores are used. Idle BLAS threads would only spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Arrow's own allocator keeps what a stream has finished with.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # Loading numba makes many lasting objects, and looking through them for garbage is slow, at exit too.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    logging.basicConfig(format="%(message)s")
    signal.signal(
        signal.SIGTERM, lambda number, _: sys.exit(128 + number)
    )  # so that partial files are removed
    try:
        build_app(sys.argv[1:])(prog_name="ooddetect")
    except (OODDetectError, OSError) as error:
        from ooddetect.cli.terminal import plain

        print(f"Error: {plain(str(error))}", file=sys.stderr)
        sys.exit(2)
