"""Sealing an archive with a passphrase, in the age format (https://c2sp.org/age).

pyrage streams only to a key: its passphrase calls hold the whole file in memory, several times.
But an age file's body depends on its file key alone, and the header only wraps that key. So pyrage
does the body, for a throw-away key, and the header is exchanged here for the passphrase's.
"""

from __future__ import annotations

import base64
import hmac
import io
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import IO, Any

from .._core.store import Progress
from .._errors import InvalidInputError, LimitError, MindfileError
from .._format.checks import MAX_ID_BYTES, checked_text
from .files import PIECE_BYTES, Tally

#: scrypt's cost as a power of two: what `age -p` uses, and the most that is tried (2 GiB).
WORK = 18
_MAX_WORK = 21
_INTRO = b"age-encryption.org/v1\n"
_SCRYPT_LABEL = b"age-encryption.org/v1/scrypt"
_X25519_LABEL = b"age-encryption.org/v1/X25519"
_FOR_PASSPHRASE = re.compile(
    re.escape(_INTRO)
    + rb"-> scrypt ([A-Za-z0-9+/]{22}) ([1-9]\d?)\n([A-Za-z0-9+/]{43})\n--- [A-Za-z0-9+/]{43}\n"
)
_KEY_STANZA = re.compile(rb"\n-> X25519 (\S+)\n(\S+)\n")
_END_OF_HEADER = re.compile(rb"\n--- \S{43}\n")
_BECH32 = "qpzry9x8gf2tvdw0s3jn54khce6mua7l"
_NONCE = bytes(12)  # each wrapping key is used once


def check_passphrase(passphrase: object) -> None:
    checked_text(passphrase, "The passphrase", MAX_ID_BYTES)
    try:
        import cryptography  # noqa: F401
        import pyrage  # noqa: F401
    except ImportError as error:
        raise MindfileError(
            f"A passphrase needs {error.name}, of the extra mindfile[encrypt]. "
            "In a checkout of mindfile, run: pip install '.[encrypt]'"
        ) from error


def is_sealed(file: IO[bytes]) -> bool:
    file.seek(0)
    return file.read(len(_INTRO)) == _INTRO


def seal(plain: IO[bytes], sealed: IO[bytes], passphrase: str, progress: Progress | None) -> None:
    import pyrage

    identity, salt = pyrage.x25519.Identity.generate(), os.urandom(16)
    start: bytes | None = b""

    def write(data: bytes) -> None:
        nonlocal start
        if start is None:
            sealed.write(data)
        elif end := _END_OF_HEADER.search(start := start + data):
            stanza = _KEY_STANZA.search(start, 0, end.end())
            assert stanza
            file_key = _key_cipher(identity, _decoded(stanza[1])).decrypt(
                _NONCE, _decoded(stanza[2]), None
            )
            cipher = _passphrase_cipher(passphrase, salt, WORK)
            sealed.write(_header(b"scrypt %s %d" % (_encoded(salt), WORK), cipher, file_key))
            sealed.write(start[end.end() :])
            start = None

    with _Pipe.between(_rest_of(plain, 0, "seal", progress), write) as pipe:
        pyrage.encrypt_io(io.BufferedReader(pipe), pipe, [identity.to_public()])


def unseal(
    sealed: IO[bytes], plain: IO[bytes], passphrase: str, name: str, progress: Progress | None
) -> None:
    import pyrage
    from cryptography.exceptions import InvalidTag
    from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

    damaged = InvalidInputError(f"{name} is cut short or altered. Use another copy of it.")
    sealed.seek(0)
    if not (found := _FOR_PASSPHRASE.match(sealed.read(200))):
        raise InvalidInputError(
            f"{name} is damaged, or sealed for a key and not a passphrase. Open it with age first."
        )
    salt, work = _decoded(found[1]), int(found[2])
    if work > _MAX_WORK:
        raise LimitError(f"{name} asks for more than 2 GiB to try a passphrase. Open it with age.")
    cipher = _passphrase_cipher(passphrase, salt, work)
    try:
        file_key = cipher.decrypt(_NONCE, _decoded(found[3]), None)
    except InvalidTag:
        raise InvalidInputError(f"The passphrase does not open {name}. Check it.") from None
    expected = _header(b"scrypt %s %d" % (_encoded(salt), work), cipher, file_key)
    if not hmac.compare_digest(expected, found[0]):
        raise damaged
    identity = pyrage.x25519.Identity.generate()
    share = X25519PrivateKey.generate().public_key().public_bytes_raw()
    header = _header(b"X25519 " + _encoded(share), _key_cipher(identity, share), file_key)
    pieces = chain([header], _rest_of(sealed, found.end(), "unseal", progress))
    with _Pipe.between(pieces, plain.write) as pipe:
        try:
            pyrage.decrypt_io(io.BufferedReader(pipe), pipe, [identity])
        except (pyrage.DecryptError, OSError):
            raise damaged from None


class _Pipe(io.RawIOBase):
    """Both ends for pyrage. It would turn our own errors into its own, so they are kept here."""

    def __init__(self, pieces: Iterator[bytes], write: Callable[[bytes], object]) -> None:
        self._pieces, self._write = pieces, write
        self._rest = memoryview(b"")
        self._error: BaseException | None = None

    @classmethod
    @contextmanager
    def between(cls, pieces: Iterator[bytes], write: Callable[[bytes], object]) -> Iterator[_Pipe]:
        pipe = cls(pieces, write)
        try:
            yield pipe
        finally:
            if pipe._error:
                raise pipe._error from None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            self._rest = self._rest or memoryview(b"" if self._error else next(self._pieces, b""))
        except BaseException as error:
            self._error = error
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size

    def write(self, data: Any) -> int:
        try:
            if not self._error:
                self._write(bytes(data))
        except BaseException as error:
            self._error = error
        return len(data)


def _rest_of(file: IO[bytes], start: int, stage: str, progress: Progress | None) -> Iterator[bytes]:
    tally = Tally(progress, stage, file.seek(0, os.SEEK_END) - start)
    file.seek(start)
    yield from tally.counting(iter(partial(file.read, PIECE_BYTES), b""))
    tally.finish()


def _header(arguments: bytes, cipher: Any, file_key: bytes) -> bytes:
    wrapped = _encoded(cipher.encrypt(_NONCE, file_key, None))
    text = b"%s-> %s\n%s\n---" % (_INTRO, arguments, wrapped)
    mac = hmac.digest(_derived(file_key, b"", b"header"), text, "sha256")
    return b"%s %s\n" % (text, _encoded(mac))


def _passphrase_cipher(passphrase: str, salt: bytes, work: int) -> Any:
    from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
    from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

    try:
        key = Scrypt(_SCRYPT_LABEL + salt, 32, 2**work, 8, 1).derive(passphrase.encode())
    except MemoryError:
        needed = 2**work // 1024
        raise LimitError(f"The passphrase needs {needed} MiB of memory. Free some.") from None
    return ChaCha20Poly1305(key)


def _key_cipher(identity: object, share: bytes) -> Any:
    from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
    from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

    letters = str(identity).lower().rpartition("1")[2]  # pyrage gives a key only as Bech32
    bits = "".join(f"{_BECH32.index(letter):05b}" for letter in letters)
    secret = X25519PrivateKey.from_private_bytes(int(bits[:256], 2).to_bytes(32))
    shared = secret.exchange(X25519PublicKey.from_public_bytes(share))
    salt = share + secret.public_key().public_bytes_raw()
    return ChaCha20Poly1305(_derived(shared, salt, _X25519_LABEL))


def _derived(secret: bytes, salt: bytes, label: bytes) -> bytes:
    from cryptography.hazmat.primitives.hashes import SHA256
    from cryptography.hazmat.primitives.kdf.hkdf import HKDF

    return HKDF(SHA256(), 32, salt, label).derive(secret)


def _encoded(data: bytes) -> bytes:
    return base64.b64encode(data).rstrip(b"=")


def _decoded(text: bytes) -> bytes:
    return base64.b64decode(text + b"==")
