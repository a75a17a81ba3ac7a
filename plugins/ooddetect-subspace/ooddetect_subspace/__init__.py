"""The plugin's hook. Even `ooddetect --help` loads this module, so only the running command imports torch."""

from typing import TYPE_CHECKING

import ooddetect

if TYPE_CHECKING:
    import typer


@ooddetect.hookimpl
def ooddetect_commands(app: "typer.Typer") -> None:
    from ooddetect_subspace.command import subspace

    app.command(rich_help_panel="Evaluation")(subspace)
