"""What a library tells its callers beyond the signatures: what is written, and who owns a result."""

from collections.abc import Sequence
from typing import NamedTuple

from rt_types.abi.conventions import Convention

FRESH, ARGUMENT, GLOBAL, ANY = "fresh", "argument", "global", "any"


class Ownership(NamedTuple):
    """Whose memory a memref result is in. A `FRESH` one shares it with no other result."""

    kind: str
    views: Sequence[int | str] = ()
    """The arguments, by position, or the globals, by name, one of which it views."""

    def under(self, convention: Convention) -> "Ownership":
        """What a caller gets, since a convention may copy the result."""
        is_copied = convention.returns_status or (
            self.kind == GLOBAL and not convention.has_descriptors
        )
        return Ownership(FRESH) if is_copied else self


class Summary(NamedTuple):
    """What a function's body shows. Positions count the members of tuples."""

    written: Sequence[int]
    results: Sequence[Ownership]


class Global(NamedTuple):
    name: str
    type: str
    is_constant: bool
