"""Parts of sentences."""

from collections.abc import Sequence


def listed(terms: Sequence[str], last: str = "and") -> str:
    comma = "; " if any(", " in term for term in terms) else ", "
    return f" {last} ".join(filter(None, [comma.join(terms[:-1]), *terms[-1:]]))
