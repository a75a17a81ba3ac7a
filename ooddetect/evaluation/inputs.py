"""Reading an audit's parts, and checking the columns that it was told of."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ooddetect.batch import StructureBatch
from ooddetect.errors import InputError
from ooddetect.evaluation.checks import Check, check
from ooddetect.evaluation.settings import File, Settings
from ooddetect.intake import id_order, needing_geometry, usable
from ooddetect.io import ReadOptions, read
from ooddetect.io.columns import as_numbers
from ooddetect.io.join import Join
from ooddetect.io.report import examples
from ooddetect.splits.folds import PARTS
from ooddetect.splits.recipe import opened

FILE_OPTIONS = ("id_column", "format", "readers")


def read_parts(
    sources: Mapping[str, Any], reading: Mapping[str, Any], test_reading: Mapping[str, Any]
) -> dict[str, StructureBatch]:
    """A joined table may leave out a whole part, as one of test predictions does, but not some of one."""
    joins = reading.get("join") or []
    paths = [joins] if isinstance(joins, str | os.PathLike) else list(joins)
    parts, unused = {}, dict.fromkeys(paths)
    for name, source in sources.items():
        if source is None:
            continue
        options = {**reading, **(test_reading if name == "test" else {})}
        try:
            if paths:
                bare = read(source, **{key: options[key] for key in FILE_OPTIONS if key in options})
                options["join"] = [path for path in paths if _covers(path, bare, options.get("id_column"))]
                # Files are read again, since only then does `a` match `cifs/a.cif`.
                source = source if _is_files(source) else bare
                unused = {path: None for path in unused if path not in options["join"]}
            parts[name] = read(source, **options)
        except InputError as error:
            raise InputError(f"Reading the {PARTS[name]} set: {error}") from error
    for path in unused:
        raise InputError(
            f"{path} has values for no entry. Give it ids such as {examples(parts['test'].ids)}."
        )
    return parts


def checked(batch: StructureBatch, part: str, settings: Settings) -> StructureBatch:
    """Return a part's usable entries, by id. Only the test set must have the target."""
    is_test, target = part == "test", settings.target
    numbers = [target] if target and (is_test or batch.states(target).any()) else []
    numbers += settings.predictions if is_test else []
    stated = [name for name in (settings.group, settings.column) if name]
    _require_columns(batch, [*numbers, *stated, *(settings.by if is_test else ())], f"The {PARTS[part]} set")
    values = {name: as_numbers(batch.columns[name]) for name in numbers}
    faults: dict[int, str] = {}
    for name in (*stated, *numbers):
        absent = ~np.isfinite(values[name]) if name in values else ~batch.states(name)
        kind = "finite number" if name in values else "value"
        message = f"in the {PARTS[part]} set, it has no {kind} in the column {name!r}."
        faults |= dict.fromkeys(np.flatnonzero(absent & batch.ok).tolist(), message)
    batch = usable(needing_geometry(batch.with_columns(values).with_errors(faults)), settings.skip_errors)
    return batch[id_order(batch)]


def construction_of(settings: Settings, test_size: int) -> tuple[str | None, Check]:
    """Return how the test set was made, in the user's words and in those of its recipe, and the verdict."""
    text, sizes = (settings.construction or "").strip(), [test_size]
    if settings.recipe:
        with opened(Path(settings.recipe)) as recipe:
            text = " ".join([text, recipe["methods"]]).strip()
            sizes = [fold["counts"]["test"] for fold in recipe["folds"]]
    if test_size not in sizes:
        return None, check(
            "failed", f"The recipe is of another test set: none of its folds has {test_size:,} test entries."
        )
    if not text:
        return None, check("not checked", "Describe it with --construction or --recipe.")
    return text, check("passed", text)


def _require_columns(batch: StructureBatch, names: Sequence[str], owner: str) -> None:
    plain = [name for name, column in batch.columns.items() if column.ndim == 1]
    if missing := [name for name in names if name not in plain]:
        raise InputError(
            f"{owner} has no column {missing[0]!r}. It has: {examples(plain, 30) or 'none'}. "
            "Name one of these, or add it with --join."
        )


def _is_files(source: Any) -> bool:
    items = source if isinstance(source, list | tuple) else [source]
    return all(isinstance(item, str | os.PathLike) and item != "-" for item in items)


def _covers(path: File, batch: StructureBatch, id_column: str | None) -> bool:
    table = Join(path, ReadOptions(id_column=id_column))
    columns = table.columns_for(batch.ids, batch.ids, required=np.zeros(len(batch), bool))
    return any(batch.with_columns(columns).states(name).any() for name in columns)
