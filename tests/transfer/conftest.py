import base64
import hashlib
import hmac
import os
import uuid

import pytest

from backends import KINDS
from mindfile import storage


@pytest.fixture(params=KINDS)
def target(request, tmp_path):
    """A second, empty backend of each kind."""
    if request.param == "postgres":
        url = request.getfixturevalue("postgres_cluster").url()
        made = storage.PostgresBackend(url, workspace=uuid.uuid4().hex, cache_dir=tmp_path / "c")
    elif request.param == "memory":
        made = storage.MemoryBackend()
    else:
        made = storage.FolderBackend(tmp_path / "new" / "target")
    yield made
    made.close()


@pytest.fixture
def seal_cheaply():
    """Makes an age file (c2sp.org/age) whose passphrase costs next to nothing to try."""
    pytest.importorskip("cryptography")
    from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
    from cryptography.hazmat.primitives.hashes import SHA256
    from cryptography.hazmat.primitives.kdf.hkdf import HKDF

    def encoded(data):
        return base64.b64encode(data).rstrip(b"=")

    def seal(data, passphrase):
        key, salt, nonce = (os.urandom(16) for _ in range(3))
        full_salt = b"age-encryption.org/v1/scrypt" + salt
        wrapping = hashlib.scrypt(passphrase.encode(), salt=full_salt, n=2**8, r=8, p=1, dklen=32)
        wrapped = ChaCha20Poly1305(wrapping).encrypt(bytes(12), key, None)
        header = b"age-encryption.org/v1\n-> scrypt %s 8\n%s\n---" % (
            encoded(salt),
            encoded(wrapped),
        )
        mac = hmac.digest(HKDF(SHA256(), 32, b"", b"header").derive(key), header, "sha256")
        cipher = ChaCha20Poly1305(HKDF(SHA256(), 32, nonce, b"payload").derive(key))
        chunks = [data[at : at + 65536] for at in range(0, len(data), 65536)]
        body = b"".join(
            cipher.encrypt(at.to_bytes(11) + bytes([at == len(chunks) - 1]), chunk, None)
            for at, chunk in enumerate(chunks)
        )
        return b"%s %s\n%s%s" % (header, encoded(mac), nonce, body)

    return seal


@pytest.fixture
def tree(tmp_path):
    """Makes a folder from the names and contents of its files."""

    def make(files, name="source"):
        for path, content in files.items():
            place = tmp_path / name / path
            place.parent.mkdir(parents=True, exist_ok=True)
            place.write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return make
