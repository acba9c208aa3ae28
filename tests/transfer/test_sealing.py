import io
import os
import sys
import zipfile

import pytest

from mindfile import InvalidInputError, LimitError, MindfileError, StorageError, Workspace
from mindfile._backup import encryption
from support import by_hand, contents

pyrage = pytest.importorskip("pyrage")
PHRASE = "crème brûlée for two"


@pytest.fixture
def sealed(folder, tmp_path, seal_cheaply):
    folder.agent("support").remember("The heron flat")
    by_hand(folder, "noise.bin", os.urandom(200_000))
    path = folder.backup(tmp_path / "all.zip").path
    path.write_bytes(seal_cheaply(path.read_bytes(), PHRASE))
    return path


def test_a_sealed_backup_is_restored_to_any_backend(folder, sealed, target):
    assert contents(Workspace.restore(sealed, target, passphrase=PHRASE)) == contents(folder)


@pytest.mark.slow
def test_a_backup_is_sealed_with_a_passphrase(ws, memory, tmp_path):
    memory.remember("The heron flat")
    backup = ws.backup(tmp_path / "all.zip.age", passphrase=PHRASE)
    assert backup.sealed and b"MEMORY.md" not in backup.path.read_bytes()
    with Workspace.restore(backup, tmp_path / "new", passphrase=PHRASE) as restored:
        assert contents(restored) == contents(ws)


@pytest.mark.slow
@pytest.mark.parametrize("size", [0, 1, 65535, 65536, 65537, 2 * 1024**2])
def test_what_is_sealed_is_a_standard_age_file(size):
    data, sealed, plain = os.urandom(size), io.BytesIO(), io.BytesIO()
    encryption.seal(io.BytesIO(data), sealed, PHRASE, None)
    encryption.unseal(sealed, plain, PHRASE, "it", None)
    assert pyrage.passphrase.decrypt(sealed.getvalue(), PHRASE) == plain.getvalue() == data


@pytest.mark.slow
@pytest.mark.parametrize("size", [0, 65536, 65537])
def test_a_standard_age_file_is_unsealed(size):
    data, plain = os.urandom(size), io.BytesIO()
    sealed = io.BytesIO(pyrage.passphrase.encrypt(data, PHRASE))
    encryption.unseal(sealed, plain, PHRASE, "it", None)
    assert plain.getvalue() == data


@pytest.mark.parametrize("order", ["", "a", "ab", "bc", "ac", "bac", "abbc", "abcc"])
def test_whole_chunks_cannot_be_dropped_moved_or_repeated(seal_cheaply, order):
    data, size = seal_cheaply(os.urandom(3 * 65536), PHRASE), 65536 + 16
    head, body = data[: -3 * size], data[-3 * size :]
    chunks = {name: body[at * size : (at + 1) * size] for at, name in enumerate("abc")}
    altered = io.BytesIO(head + b"".join(chunks[name] for name in order))
    with pytest.raises(InvalidInputError, match="cut short or altered"):
        encryption.unseal(altered, io.BytesIO(), PHRASE, "it", None)


@pytest.mark.slow
def test_a_backup_sealed_by_another_program_is_restored(folder, tmp_path):
    path = folder.backup(tmp_path / "all.zip").path
    names = zipfile.ZipFile(path).namelist()
    path.write_bytes(pyrage.passphrase.encrypt(path.read_bytes(), PHRASE))
    assert Workspace.verify_backup(path, passphrase=PHRASE).files == len(names) - 1


@pytest.mark.parametrize(
    ("passphrase", "message"), [("wrong", "does not open"), (None, "is sealed"), ("", "empty")]
)
def test_a_wrong_passphrase_is_refused(sealed, tmp_path, passphrase, message):
    with pytest.raises(InvalidInputError, match=message):
        Workspace.restore(sealed, tmp_path / "new", passphrase=passphrase)
    assert not (tmp_path / "new").exists()


def test_a_sealed_backup_that_is_cut_or_altered_anywhere_is_refused(sealed, tmp_path):
    data = sealed.read_bytes()
    body = data.index(b"\n", data.index(b"\n--- ") + 1) + 1
    places = [*range(0, body + 20, 3), body + 16 + 65552, len(data) - 1]
    altered = [data[:at] + bytes([data[at] ^ 2]) + data[at + 1 :] for at in places]
    for damaged in (*altered, *(data[:at] for at in places), data + b"x"):
        sealed.write_bytes(damaged)
        with pytest.raises(InvalidInputError):
            Workspace.restore(sealed, tmp_path / "new", passphrase=PHRASE)
    assert not (tmp_path / "new").exists()


def test_a_header_that_asks_for_endless_work_is_refused(sealed):
    sealed.write_bytes(sealed.read_bytes().replace(b" 8\n", b" 40\n", 1))
    with pytest.raises(LimitError, match="2 GiB"):
        Workspace.verify_backup(sealed, passphrase=PHRASE)


def test_a_plain_archive_cannot_stand_in_for_a_sealed_one(folder, tmp_path):
    with pytest.raises(InvalidInputError, match="not sealed"):
        Workspace.verify_backup(folder.backup(tmp_path / "a.zip"), passphrase=PHRASE)


def test_a_failure_while_sealing_leaves_no_file(folder, tmp_path):
    def fail(what, done, total):
        if what == "seal" and done:
            raise OSError(5, "Input/output error")

    with pytest.raises(StorageError, match="Input/output"):
        folder.backup(tmp_path / "out" / "a.age", passphrase=PHRASE, progress=fail)
    assert os.listdir(tmp_path / "out") == []


def test_a_missing_extra_is_named(folder, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "cryptography", None)
    with pytest.raises(MindfileError, match=r"mindfile\[encrypt\]"):
        folder.backup(tmp_path / "a.age", passphrase=PHRASE)
