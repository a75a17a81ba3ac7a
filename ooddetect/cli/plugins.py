"""`ooddetect plugins`."""

from pathlib import Path
from typing import Annotated

import typer

from ooddetect.cli import terminal
from ooddetect.cli.options import option, plugin_files

app = typer.Typer(help="List the plugins, or write a new one.")
KINDS = ("detector", "descriptor", "reader")


@app.callback(invoke_without_command=True)
def list_plugins(
    context: typer.Context,
    plugin: Annotated[list[Path] | None, option("Include a Python file; may be repeated.", "FILE.py")] = None,
) -> None:
    if context.invoked_subcommand:
        return
    from ooddetect.plugins import installed

    plugin_files(plugin)
    found, rows = installed(), []
    for kind in KINDS:
        for name, (source, item) in found.named(f"ooddetect_{kind}s").items():
            about = item.description() if kind == "detector" else ""
            if kind == "detector" and not item.by_default:
                about += " Off unless asked for."
            rows.append((kind, name, source, about))
    rows += [("broken", "", source, why) for source, why in found.broken.items()]
    terminal.console().print(terminal.grid(["kind", "name", "plugin", ""], rows))


@app.command()
def new(name: Annotated[str, typer.Argument(metavar="NAME", help="Such as my-detector.")]) -> None:
    """Write a plugin package, with a detector and its tests, into ./NAME."""
    from ooddetect.cli.plugin_template import write_package

    detector = write_package(name)
    terminal.say(
        f"Wrote {name}/, with the detector {detector}. To install and test it:\n"
        f"  pip install -e ./{name} pytest\n  pytest {name}"
    )
