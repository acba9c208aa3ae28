"""Archives at and past each limit. Each case runs in a child with capped memory and CPU time."""

import hashlib
import json
import struct
import sys
import zipfile
from pathlib import Path

import pytest

from mindfile import InvalidInputError, LimitError, NotFoundError, Workspace

MIB = 1024 * 1024
MEMORY_CAP = 256 * MIB
MANIFEST = ".mindfile/manifest.json"
NAME = "wiki/zeros.txt"
#: More than the cap, so that holding it whole fails.
LARGE = 320 * MIB


def with_zeros(path, name, stated=None):
    """An archive with one large entry. With `stated`, its headers and manifest lie."""
    digest, piece = hashlib.sha256(), bytes(MIB)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        with archive.open(name, "w") as entry:
            for _ in range(LARGE // MIB):
                entry.write(piece)
                digest.update(piece)
        if name == NAME:
            archive.writestr(MANIFEST, manifest({name: (stated or LARGE, digest.hexdigest())}))
    if stated:
        path.write_bytes(
            path.read_bytes().replace(*(struct.pack("<I", n) for n in (LARGE, stated)))
        )
    return path


def manifest(files):
    listed = {
        name: {"size": n, "sha256": sha, "modified_ns": 0} for name, (n, sha) in files.items()
    }
    head = {"format": "mindfile-backup", "version": 1, "at": "2030-01-03T00:00:00+00:00"}
    return json.dumps({**head, "agent": None, "files": listed})


def refused(path, error, words, **options):
    with pytest.raises(error, match=words):
        Workspace.restore(path, path.parent / "target", **options)
    assert not (path.parent / "target").exists()


def total_size(path):
    with_zeros(path, NAME)
    refused(path, LimitError, "max_bytes", max_bytes=LARGE - 1)
    assert Workspace.verify_backup(path, max_bytes=LARGE).size == LARGE


def stated_size(path):
    refused(with_zeros(path, NAME, stated=10), InvalidInputError, "Nothing was written")


def manifest_size(path):
    refused(with_zeros(path, MANIFEST), InvalidInputError, "manifest is damaged")


def settings_size(path):
    with_zeros(path, "mindfile.toml")
    digest = hashlib.sha256()
    for _ in range(LARGE // MIB):
        digest.update(bytes(MIB))
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr(MANIFEST, manifest({"mindfile.toml": (LARGE, digest.hexdigest())}))
    refused(path, LimitError, "mindfile.toml")


def many_entries(path):
    names = [f"wiki/{n}/{'a/' * 10}page.md" for n in range(20_000)]
    with zipfile.ZipFile(path, "w") as archive:
        for name in names:
            archive.writestr(name, b"")
        archive.writestr(
            MANIFEST, manifest(dict.fromkeys(names, (0, hashlib.sha256().hexdigest())))
        )
    assert Workspace.verify_backup(path).files == len(names)


def import_size(path):
    with pytest.raises(NotFoundError, match="over 64 MiB"):
        Workspace.in_memory().import_from(with_zeros(path, "openbot-transfer.json"))


CASES = [total_size, stated_size, manifest_size, settings_size, many_entries, import_size]

if __name__ == "__main__":
    import resource

    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (60,) * 2)
    globals()[sys.argv[1]](Path(sys.argv[2], "archive.zip"))
