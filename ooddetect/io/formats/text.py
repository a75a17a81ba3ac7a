"""Bytes as text."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO, TextIO


@contextmanager
def text_of(data: BinaryIO) -> Iterator[TextIO]:
    """Yield the stream as text, and leave it open. Bytes that aren't UTF-8 become �."""
    text = io.TextIOWrapper(data, encoding="utf-8-sig", errors="replace")
    try:
        yield text
    finally:
        if not data.closed:
            text.detach()


def lines_of(text: str) -> TextIO:
    """Return text that didn't come from a file as if it had."""
    return io.StringIO(text.removeprefix("\ufeff"), newline=None)
