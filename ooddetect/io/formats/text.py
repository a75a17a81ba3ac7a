"""What the readers of text formats share."""

import codecs
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO, TextIO

from ooddetect.errors import InputError


def encoding_of(head: bytes) -> str:
    """PowerShell and Excel's "Unicode Text" write UTF-16, with a byte-order mark."""
    return "utf-16" if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"


@contextmanager
def text_of(data: BinaryIO) -> Iterator[TextIO]:
    """Yield the stream as text, and leave it open. Bytes that can't be decoded become �."""
    head = data.read(2)
    data.seek(-len(head), io.SEEK_CUR)
    text = io.TextIOWrapper(data, encoding=encoding_of(head), errors="replace")
    try:
        yield text
    finally:
        if not data.closed:
            text.detach()


def lines_of(text: str) -> TextIO:
    """Return text that didn't come from a file as if it had."""
    return io.StringIO(text.removeprefix("\ufeff"), newline=None)


def require_whole_line(previous: str, line: str) -> None:
    """Refuse a file cut inside its last number, which shows where all before it have one width."""
    if line[-1:].isspace() or len(line.split()) != len(previous.split()):
        return
    widths = {len(decimals) for decimals in re.findall(r"\.\d*", previous + line.rstrip("0123456789."))}
    end = re.fullmatch(r"-?\d+(\.\d*)?", line.split()[-1]) if line else None
    if end and "." in previous.split()[-1] and len(widths) == 1 and max(len(end[1] or ""), 4) < min(widths):
        raise InputError("it ends in the middle of a number, so it is truncated. Copy or write it again.")
