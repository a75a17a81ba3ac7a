"""Reading structures from files, tables and objects. `ooddetect.io.write` writes them."""

from ooddetect.io.entry import Entry
from ooddetect.io.inspection import inspect_table
from ooddetect.io.options import Reader, ReadOptions
from ooddetect.io.reading import parse_text, read, stream
from ooddetect.io.report import ReadReport

__all__ = ["Entry", "ReadOptions", "ReadReport", "Reader", "inspect_table", "parse_text", "read", "stream"]
