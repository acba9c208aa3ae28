"""Sealing an archive with a passphrase, in the age format (https://c2sp.org/age).

A sealed file has a header and a body. The header holds a random *file key*, encrypted with a key
that scrypt derives from the passphrase, and ends with a MAC over its own text. The body starts with
a random salt. Then come the data in chunks of 64 KiB, each encrypted with ChaCha20-Poly1305 under a
key that is derived from the file key and that salt. A chunk's nonce holds its number and says
whether it is the last, so chunks cannot be reordered, dropped or added unnoticed.

All ciphers and key derivations are those of the cryptography package. The Python binding of age,
pyrage, holds the whole file in memory several times when it is given a passphrase. So it is used
only in the tests, which check that it and this module open each other's files.
"""

from __future__ import annotations

import base64
import hmac
import os
import re
from collections.abc import Iterator
from functools import partial
from itertools import chain, pairwise
from typing import IO, Any

from .._core.store import Progress
from .._errors import InvalidInputError, LimitError, MindfileError
from .._format.checks import MAX_ID_BYTES, checked_text
from .files import Tally

#: scrypt's cost as a power of two: what `age -p` uses, and the most that is tried (2 GiB).
WORK = 18
_MAX_WORK = 21
_INTRO = b"age-encryption.org/v1\n"
_SCRYPT_LABEL = b"age-encryption.org/v1/scrypt"
#: A whole header. Its groups are scrypt's salt, scrypt's cost and the encrypted file key.
_HEADER = re.compile(
    re.escape(_INTRO)
    + rb"-> scrypt ([A-Za-z0-9+/]{22}) ([1-9]\d?)\n([A-Za-z0-9+/]{43})\n--- [A-Za-z0-9+/]{43}\n"
)
#: The nonce for the file key can be fixed, because a new salt gives a new key for every file.
_KEY_NONCE = bytes(12)
_CHUNK_BYTES = 64 * 1024
_TAG_BYTES = 16


def check_passphrase(passphrase: object) -> None:
    """Raise unless it is a usable passphrase and the extra that seals is installed."""
    checked_text(passphrase, "The passphrase", MAX_ID_BYTES)
    try:
        import cryptography  # noqa: F401
    except ImportError as error:
        raise MindfileError(
            f"A passphrase needs {error.name}, of the extra mindfile[encrypt]. "
            "In a checkout of mindfile, run: pip install '.[encrypt]'"
        ) from error


def is_sealed(file: IO[bytes]) -> bool:
    file.seek(0)
    return file.read(len(_INTRO)) == _INTRO


def seal(plain: IO[bytes], sealed: IO[bytes], passphrase: str, progress: Progress | None) -> None:
    """Encrypt all of `plain`, from its start, into `sealed`."""
    file_key, salt, body_salt = os.urandom(16), os.urandom(16), os.urandom(16)
    sealed.write(_header(file_key, _passphrase_cipher(passphrase, salt, WORK), salt, WORK))
    sealed.write(body_salt)
    cipher = _cipher(_derived(file_key, body_salt, b"payload"))
    for nonce, chunk in _chunks(plain, 0, _CHUNK_BYTES, "seal", progress):
        sealed.write(cipher.encrypt(nonce, chunk, None))


def unseal(
    sealed: IO[bytes], plain: IO[bytes], passphrase: str, name: str, progress: Progress | None
) -> None:
    """Decrypt `sealed` into `plain`. If this raises, what it has written must not be used."""
    from cryptography.exceptions import InvalidTag

    damaged = InvalidInputError(f"{name} is cut short or altered. Use another copy of it.")
    sealed.seek(0)
    if not (header := _HEADER.match(sealed.read(200))):
        raise InvalidInputError(
            f"{name} is damaged, or sealed for a key and not a passphrase. Open it with age first."
        )
    salt, work = _decoded(header[1]), int(header[2])
    if work > _MAX_WORK:
        raise LimitError(f"{name} asks for more than 2 GiB to try a passphrase. Open it with age.")
    key_cipher = _passphrase_cipher(passphrase, salt, work)
    try:
        file_key = key_cipher.decrypt(_KEY_NONCE, _decoded(header[3]), None)
    except InvalidTag:
        raise InvalidInputError(f"The passphrase does not open {name}. Check it.") from None
    if not hmac.compare_digest(_header(file_key, key_cipher, salt, work), header[0]):
        raise damaged
    sealed.seek(header.end())
    cipher = _cipher(_derived(file_key, sealed.read(16), b"payload"))
    size = _CHUNK_BYTES + _TAG_BYTES
    try:
        for nonce, chunk in _chunks(sealed, sealed.tell(), size, "unseal", progress):
            plain.write(cipher.decrypt(nonce, chunk, None))
    except InvalidTag:
        raise damaged from None


def _chunks(
    file: IO[bytes], start: int, size: int, stage: str, progress: Progress | None
) -> Iterator[tuple[bytes, bytes]]:
    """Yield the file from an offset in chunks, each after its nonce.

    There is always a last chunk, even if it is empty. That is why a body that has been cut off
    entirely fails to decrypt.
    """
    tally = Tally(progress, stage, file.seek(0, os.SEEK_END) - start)
    file.seek(start)
    chunks = tally.counting(iter(partial(file.read, size), b""))
    first = next(chunks, b"")
    for number, (chunk, following) in enumerate(pairwise(chain([first], chunks, [b""]))):
        is_last = not following
        yield number.to_bytes(11) + bytes([is_last]), chunk
    tally.finish()


def _header(file_key: bytes, key_cipher: Any, salt: bytes, work: int) -> bytes:
    wrapped = _encoded(key_cipher.encrypt(_KEY_NONCE, file_key, None))
    text = b"%s-> scrypt %s %d\n%s\n---" % (_INTRO, _encoded(salt), work, wrapped)
    mac = hmac.digest(_derived(file_key, b"", b"header"), text, "sha256")
    return b"%s %s\n" % (text, _encoded(mac))


def _passphrase_cipher(passphrase: str, salt: bytes, work: int) -> Any:
    from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

    try:
        return _cipher(Scrypt(_SCRYPT_LABEL + salt, 32, 2**work, 8, 1).derive(passphrase.encode()))
    except MemoryError:
        needed = 2**work // 1024
        raise LimitError(f"The passphrase needs {needed} MiB of memory. Free some.") from None


def _cipher(key: bytes) -> Any:
    from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

    return ChaCha20Poly1305(key)


def _derived(secret: bytes, salt: bytes, label: bytes) -> bytes:
    from cryptography.hazmat.primitives.hashes import SHA256
    from cryptography.hazmat.primitives.kdf.hkdf import HKDF

    return HKDF(SHA256(), 32, salt, label).derive(secret)


def _encoded(data: bytes) -> bytes:
    return base64.b64encode(data).rstrip(b"=")


def _decoded(text: bytes) -> bytes:
    return base64.b64decode(text + b"==")
