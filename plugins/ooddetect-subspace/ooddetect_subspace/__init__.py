"""The plugin's hook. Even `ooddetect --help` loads this module, so only the running command imports torch."""

from typing import TYPE_CHECKING, Any

import ooddetect

if TYPE_CHECKING:
    import typer

    from ooddetect_subspace.wrapper import Subspace as Subspace


@ooddetect.hookimpl
def ooddetect_commands(app: "typer.Typer") -> None:
    from ooddetect_subspace.command import subspace

    app.command(rich_help_panel="Evaluation")(subspace)


def __getattr__(name: str) -> Any:
    if name != "Subspace":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from ooddetect_subspace.wrapper import Subspace

    return Subspace
