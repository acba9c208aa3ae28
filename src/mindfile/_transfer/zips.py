"""Reading a zip that anyone may have made."""

from __future__ import annotations

import copy
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from .._errors import InvalidInputError
from .cargo import PIECE_BYTES

# zipfile lets all of these out for a damaged archive.
_DAMAGE = (
    zipfile.BadZipFile, zlib.error, struct.error, EOFError, ValueError, OverflowError,
    RuntimeError, OSError,
)  # fmt: skip


def refusal(name: str, cause: str) -> InvalidInputError:
    return InvalidInputError(f"{name} cannot be used: {cause}. Nothing was written. Use another.")


@contextmanager
def refusing_damage(name: str) -> Iterator[None]:
    try:
        yield
    except InvalidInputError:
        raise
    except _DAMAGE as error:
        raise refusal(name, f"it is not a zip, or is cut short or altered ({error})") from error


def unpacked(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, name: str) -> Iterator[bytes]:
    """An entry's bytes, which are exactly as many as it states."""
    shown = f"{entry.filename!r:.200}"
    # The other methods cannot be stopped at a given size.
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) or entry.flag_bits & 1:
        raise refusal(name, f"{shown} is encrypted, or packed by another method than deflate")
    roomier = copy.copy(entry)
    roomier.file_size += 1  # or zipfile would drop the excess in silence
    size = 0
    with refusing_damage(name), archive.open(roomier) as inside:
        while piece := inside.read(PIECE_BYTES):
            size += len(piece)
            if size > entry.file_size:
                raise refusal(name, f"{shown} unpacks past its stated size")
            yield piece
    if size < entry.file_size:
        raise refusal(name, f"{shown} is shorter than its stated size")
