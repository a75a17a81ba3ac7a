"""From any mix of inputs to checked, labelled batches."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from itertools import chain, islice
from typing import Any

import numpy as np

from ooddetect.batch import StructureBatch
from ooddetect.errors import InputError
from ooddetect.io.columns import as_text
from ooddetect.io.entry import Entry, attempt, gather
from ooddetect.io.files import File, files_at
from ooddetect.io.formats import cif, vasp
from ooddetect.io.labels import Labeller
from ooddetect.io.objects import entry_from_object, is_structure
from ooddetect.io.options import ReadOptions
from ooddetect.io.records import entry_from_record
from ooddetect.io.registry import reader_called
from ooddetect.io.report import ReadReport, examples
from ooddetect.io.tables import CHUNK_STRUCTURES, is_table, parquet_length, parts_of_table

CHUNK_SITES = 100_000
_ROWS_TO_JUDGE_BY = 100

Part = Entry | StructureBatch
Placed = tuple[str, Entry] | StructureBatch  # a batch carries its entries' places as ids


def read(source: Any, **options: Any) -> StructureBatch:
    """Read paths, tables, and pymatgen or ASE objects, or any mix of them, into one batch.

    The keywords are the fields of `ReadOptions`. An entry that can't be read keeps its row, with a message
    in `errors`. Skipped files and repeated ids are reported as warnings.
    """
    known = [field.name for field in fields(ReadOptions)]
    if unknown := sorted(options.keys() - known):
        raise InputError(f"There is no reading option {unknown[0]!r}. Use {', '.join(known)}.")
    report = ReadReport()
    batches = list(stream(source, ReadOptions(**options), report))
    for sentence in report.warnings():
        warnings.warn(sentence, stacklevel=2)
    batch = StructureBatch.concatenate(batches)
    # A column may hold numbers in one file and text in another.
    return batch.with_columns({n: as_text(c) for n, c in batch.columns.items() if c.dtype == object})


def stream(source: Any, options: ReadOptions, report: ReadReport | None = None) -> Iterator[StructureBatch]:
    """Yield the entries of `source` in order, in batches of bounded size.

    Raises `InputError` at once for a missing path or a wrong option, and at the end if there was no entry.
    """
    if options.format:
        reader_called(options.format, options.readers)
    found = report or ReadReport()
    sources: Iterable[Any] = _flatten(source)
    if isinstance(source, Sequence | os.PathLike | StructureBatch) or is_table(source):
        sources = list(sources)
        lengths = [_length(one) for one in sources]
        found.expected_total = None if None in lengths else sum(filter(None, lengths))
    labeller = Labeller(options, found)

    def batches() -> Iterator[StructureBatch]:
        empty = True
        for batch in map(labeller.label, _gathered(_placed(sources, options, found))):
            if report:
                report.count_ids(batch.ids)
            empty = False
            yield batch
        if empty:
            skipped = f" Skipped: {examples(found.skipped)}." if found.skipped else ""
            raise InputError(f"The input holds no structures.{skipped} Check the path and the format.")
        labeller.require_named_columns()

    return batches()


def parse_text(text: str, format: str, id: str) -> StructureBatch:
    """Return a batch of the one structure in CIF or POSCAR text. Never touches the file system."""
    parsers = {"cif": cif.parse_single, "poscar": vasp.parse_poscar}
    if format.lower() not in parsers:
        raise InputError(f"Text can't be in the format {format!r}. Use 'cif' or 'poscar'.")
    entry = attempt(parsers[format.lower()], text)
    entry.columns["id"] = id
    return Labeller(ReadOptions(), ReadReport()).label(gather(["0"], [entry]))


def _flatten(source: Any) -> Iterator[Any]:
    if isinstance(source, str | os.PathLike):
        if source != "-" and not os.path.exists(source):  # noqa: PTH110
            raise InputError(f"{os.fspath(source)[:200]} does not exist. Check the path.")
        yield source
    elif isinstance(source, Mapping) and source and all(map(is_structure, source.values())):
        yield from ({"id": name, "structure": structure} for name, structure in source.items())
    elif isinstance(source, StructureBatch | Mapping | bytes) or is_table(source) or is_structure(source):
        yield source
    elif isinstance(source, Iterable):
        for part in source:
            yield from _flatten(part)
    else:
        yield source


def _length(source: Any) -> int | None:
    if isinstance(source, str | os.PathLike):
        return parquet_length(os.fspath(source))
    return len(source) if isinstance(source, StructureBatch) or is_table(source) else 1


def _parts(items: Iterable[Any]) -> Iterator[Part]:
    """Convert whatever readers yield and callers pass."""
    for item in items:
        if isinstance(item, Entry):
            yield item
        elif isinstance(item, Exception):
            raise item
        elif isinstance(item, StructureBatch):
            yield from item.with_columns({"id": item.ids}).chunks(CHUNK_STRUCTURES, CHUNK_SITES)
        elif is_table(item):
            for part in parts_of_table(item):
                is_batch = isinstance(part, StructureBatch)
                yield from (
                    part.chunks(CHUNK_STRUCTURES, CHUNK_SITES) if is_batch else [entry_from_record(part)]
                )
        else:
            yield entry_from_record(item) if isinstance(item, Mapping) else attempt(entry_from_object, item)


def _placed(sources: Iterable[Any], options: ReadOptions, report: ReadReport) -> Iterator[Placed]:
    position = 0
    for source in sources:
        if isinstance(source, str | os.PathLike):
            for file in files_at(source, options, report.skipped):
                yield from _placed_in_file(file, report)
        else:
            yield from _numbered(_parts([source]), "", position)
            position += _length(source) or 0


def _placed_in_file(file: File, report: ReadReport) -> Iterator[Placed]:
    parts = _parts_or_failure(file)
    first = list(islice(parts, 2))
    while not file.named and first and _lacks_structure(first[-1]) and _lacks_structure(first[0]):
        # A table of formulas or labels beside structure files describes them; it is not more input.
        if len(first) > _ROWS_TO_JUDGE_BY or (following := next(parts, None)) is None:
            report.skipped.append(file.name)
            return
        first.append(following)
    if not first:
        yield (
            file.name,
            Entry.failed("it holds no structures. Check that it is the right file, and complete."),
        )
    elif len(first) == 1 and isinstance(first[0], Entry):
        yield file.name, first[0]
    else:
        yield from _numbered(chain(first, parts), f"{file.name}#", 1)


def _lacks_structure(part: Part) -> bool:
    return isinstance(part, Entry) and not part.has_geometry


def _parts_or_failure(file: File) -> Iterator[Part]:
    try:
        yield from _parts(file.items)
    except Exception as error:
        yield Entry.failed(error)


def _numbered(parts: Iterable[Part], prefix: str, position: int) -> Iterator[Placed]:
    for part in parts:
        if isinstance(part, Entry):
            yield f"{prefix}{position}", part
            position += 1
        else:
            places = [f"{prefix}{number}" for number in range(position, position + len(part))]
            yield replace(part, ids=np.array(places, dtype=object))
            position += len(part)


def _gathered(placed: Iterable[Placed]) -> Iterator[StructureBatch]:
    places: list[str] = []
    entries: list[Entry] = []
    sites = 0
    for item in placed:
        if isinstance(item, tuple):
            places.append(item[0])
            entries.append(item[1])
            sites += len(item[1].coords)
            if len(entries) < CHUNK_STRUCTURES and sites < CHUNK_SITES:
                continue
        if entries:
            yield gather(places, entries)
            places, entries, sites = [], [], 0
        if isinstance(item, StructureBatch):
            yield item
    if entries:
        yield gather(places, entries)
