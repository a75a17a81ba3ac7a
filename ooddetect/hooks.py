"""The hooks that plugins implement. Built-in detectors and readers arrive through the same ones."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import pluggy

if TYPE_CHECKING:
    import typer

    from ooddetect.detectors.base import Detector
    from ooddetect.features import Feature
    from ooddetect.io import Reader

PROJECT = "ooddetect"
hookspec = pluggy.HookspecMarker(PROJECT)
hookimpl = pluggy.HookimplMarker(PROJECT)


@hookspec
def ooddetect_detectors() -> Iterable[type["Detector"]]:
    """Return detector classes. `fit` uses each unless its `by_default` is false."""
    raise NotImplementedError


@hookspec
def ooddetect_descriptors() -> Iterable["Feature"]:
    """Return features that give one vector a structure. The `knn` setting `descriptors` takes their names."""
    raise NotImplementedError


@hookspec
def ooddetect_readers() -> Iterable["Reader"]:
    """Return readers for further file formats."""
    raise NotImplementedError


@hookspec
def ooddetect_commands(app: "typer.Typer") -> None:
    """Add subcommands to the command line."""
    raise NotImplementedError
