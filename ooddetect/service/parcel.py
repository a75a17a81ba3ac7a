"""A request's structures, still serialized, in the form that a worker pool can split and blame."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Self

from ooddetect.checks import MAX_SITES
from ooddetect.service.v1 import scoring_pb2 as pb

BYTES_PER_SITE = 25  # three doubles and an atomic number


@dataclass(frozen=True)
class Parcel:
    """Decoding is left to the workers: there it runs on every core, and a parser's crash costs one row."""

    messages: list[bytes]

    @classmethod
    def pack(cls, structures: Iterable[pb.Structure]) -> Self:
        return cls([structure.SerializeToString() for structure in structures])

    def unpack(self) -> list[pb.Structure]:
        return [pb.Structure.FromString(message) for message in self.messages]

    def __len__(self) -> int:
        return len(self.messages)

    @property
    def site_total(self) -> int:
        return sum(map(_sites_in, self.messages))

    def chunks(self, structures: int, sites: int) -> Iterator[Self]:
        chunk: list[bytes] = []
        filled = 0
        for message in self.messages:
            if chunk and (len(chunk) == structures or filled + _sites_in(message) > sites):
                yield type(self)(chunk)
                chunk, filled = [], 0
            chunk.append(message)
            filled += _sites_in(message)
        if chunk:
            yield type(self)(chunk)

    def with_errors(self, messages: Mapping[int, str]) -> Self:
        return self.pack(
            pb.Structure(id=structure.id, read_error=messages[row]) if row in messages else structure
            for row, structure in enumerate(self.unpack())
        )


def _sites_in(message: bytes) -> int:
    """An estimate from its size, good enough for chunk sizes and time limits."""
    return min(len(message) // BYTES_PER_SITE, MAX_SITES)


BLANK = Parcel([b""])  # A pool runs nothing for no structures, so questions about the profile ride on this.
