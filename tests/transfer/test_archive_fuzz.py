"""Damaged archives: only a MindfileError may come out, and then nothing is written."""

import json
import random
import zipfile
from contextlib import suppress

import pytest

from mindfile import MindfileError, Workspace
from support import IS_LONG, contents

ROUNDS = 5000 if IS_LONG else 200
MANIFEST = ".mindfile/manifest.json"
ODD = [None, -1, 1e400, 10**30, -(10**30), "", "\ud800", "\0", "../x", [], {}, True, "0001-01-01"]
AGENTS = [{"key": "a", "name": "A", "memories": [{"text": "tea", "inclusion": "essential"}]}]
EXPORT = {"format": "openbot-instance-transfer", "version": 1, "agents": AGENTS}


def with_odd_value(value, chance):
    if not (isinstance(value, list | dict) and value and chance.random() < 0.93):
        return chance.choice(ODD)
    key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
    value[key] = with_odd_value(value[key], chance)
    return value


def damage(whole, path, listing, chance):
    """Either bytes anywhere, or a value in the JSON entry `listing` of a sound zip."""
    if chance.random() < 0.5:
        data = bytearray(whole.read_bytes())
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(chance.choice([0, data.find(b"PK\1\2")]), len(data))
            junk = chance.choice([b"\xff" * 4, bytes(4), chance.randbytes(1), b""])
            data[at : at + (len(junk) or 3)] = junk
        path.write_bytes(data)
        return
    with zipfile.ZipFile(whole) as old, zipfile.ZipFile(path, "w") as new:
        for name in old.namelist():
            data = old.read(name)
            is_it = name == listing
            new.writestr(
                name, json.dumps(with_odd_value(json.loads(data), chance)) if is_it else data
            )


def test_a_damaged_backup_is_restored_whole_or_not_at_all(tmp_path):
    with Workspace.in_memory() as source:
        source.agent("support").remember("Tea")
        whole, expected = source.backup(tmp_path / "a.zip").path, contents(source)
    for seed in range(ROUNDS):
        damage(whole, tmp_path / "b.zip", MANIFEST, random.Random(seed))
        target = tmp_path / str(seed)
        try:
            restored = Workspace.restore(tmp_path / "b.zip", target)
        except MindfileError:
            assert not target.exists(), seed
            continue
        with restored:
            assert contents(restored) == expected, seed
            assert restored.files.list() and restored.agent("support").recall.search("tea"), seed


def test_a_damaged_export_is_imported_or_changes_nothing(tmp_path):
    with zipfile.ZipFile(whole := tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("openbot-transfer.json", json.dumps(EXPORT))
    for seed in range(ROUNDS):
        damage(whole, tmp_path / "b.zip", "openbot-transfer.json", random.Random(seed))
        with Workspace.in_memory() as ws:
            before, report = contents(ws), None
            with suppress(MindfileError):
                report = ws.import_from(tmp_path / "b.zip")
                assert str(report).encode(), seed
            assert (report and report.changed) or contents(ws) == before, seed


def test_a_damaged_sealed_backup_is_refused(tmp_path, seal_cheaply):
    with Workspace.in_memory() as source:
        source.agent("support").remember("Tea")
        data = seal_cheaply(source.backup(tmp_path / "a.zip").path.read_bytes(), "x")
    chance = random.Random(0)
    for at in (*range(200), *chance.sample(range(len(data)), 20)):
        flipped = data[:at] + bytes([data[at] ^ 1 << chance.randrange(8)]) + data[at + 1 :]
        (tmp_path / "b.age").write_bytes(chance.choice([flipped, flipped, data[:at]]))
        with pytest.raises(MindfileError):
            Workspace.restore(tmp_path / "b.age", tmp_path / "target", passphrase="x")
        assert not (tmp_path / "target").exists()
