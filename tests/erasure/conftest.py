import json
import os
import re
import unicodedata
from urllib.parse import unquote

import pytest

from mindfile._core.hand_edits import changed_names


def _every_file(ws):
    if ws.path:
        for folder, inner, names in os.walk(ws.path):
            for name in (*inner, *names):
                path = os.path.join(folder, name)
                is_file = os.path.isfile(path) and not os.path.islink(path)
                yield os.path.relpath(path, ws.path), _bytes(path) if is_file else b""
        return
    with ws.backend.view() as view:
        todo = [""]
        for folder in todo:
            for name in view.children(folder.rstrip("/")):
                if name.endswith("/"):
                    todo.append(folder + name)
                else:
                    yield folder + name, view.read(folder + name)
    for path in ws.backend.cache_dir.rglob("*") if ws.backend.cache_dir else ():
        yield os.path.relpath(path, ws.backend.cache_dir), _bytes(path) if path.is_file() else b""


def _bytes(path):
    with open(path, "rb") as file:
        return file.read()


def _letters(text):
    text = re.sub(r"\\+u[0-9a-f]{4}", lambda m: json.loads(f'"\\{m[0][-5:]}"'), unquote(text))
    text = unicodedata.normalize("NFKC", re.sub(r"\\+[nrt]", "", text)).casefold()
    return re.sub(r"[\W_]+", "", text)


@pytest.fixture
def holders():
    """The files whose name or bytes hold a text, by a search that shares no code with purge."""

    def search(ws, text):
        found = set()
        for path, data in _every_file(ws):
            readings = [path]
            codecs = ["utf-8"] + ["cp1252"] * (not data.isascii())
            codecs += ["utf-16-le", "utf-16-be"] * (b"\0" in data)
            readings += [data.decode(codec, "ignore") for codec in codecs]
            if any(_letters(text) in _letters(reading) for reading in readings):
                found.add(path)
        return sorted(found)

    return search


@pytest.fixture
def check_journal():
    """Asserts that the journal leads to the files as they are, and back to each earlier version."""

    def check(ws):
        assert ws._scope.read(lambda r: [n for s in r.spaces() for n in changed_names(r, s)]) == []
        for change in ws.journal.entries():
            for file in change.files:
                for version in (file.old_version, file.version):
                    if version and "/conversations/" not in file.path:
                        assert ws.journal.read(file.path, version).version == version

    return check
