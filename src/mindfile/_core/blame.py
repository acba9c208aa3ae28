"""Who wrote each note, and when: the last change that added one of its lines."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from .._text.blocks import BULLET, Block, squeezed
from .._text.encoding import readable
from .history import History, mentioning
from .records import FileRecord, Record

Place = tuple[str, int]  # a file's name and a block's first line


def blame(history: History, blocks: Mapping[str, Sequence[Block]]) -> dict[Place, Record]:
    """The record that wrote each block. A move or an undo does not count as writing."""
    wanted: dict[str, dict[str, list[Place]]] = {}
    for name, inside in blocks.items():
        for block in inside:
            for line in filter(None, map(_words, block.source.split("\n"))):
                wanted.setdefault(name, {}).setdefault(line, []).append((name, block.start))
    found: dict[Place, Record] = {}
    restored: dict[Place, Record] = {}
    total = sum(map(len, blocks.values()))

    def may_matter(data: bytes) -> bool:
        return len(wanted) > 8 or mentioning(wanted)(data)

    for record in history.newest_first(may_matter):
        files = [file for file in record.files if file.name in wanted]
        older = [file for file in record.files if file.before] if files else []
        removed = {line: file.name for file in older for line in _lines(file, "-")}
        for file in files:
            for line in _lines(file, "+") & wanted.get(file.name, {}).keys():
                if record.undoes and line not in removed:
                    restored |= dict.fromkeys(wanted[file.name][line], record)
                    continue
                places = wanted[file.name].pop(line)
                if line in removed:
                    wanted.setdefault(removed[line], {}).setdefault(line, []).extend(places)
                else:
                    found |= {place: record for place in places if place not in found}
        if len(found) == total:
            break
    return restored | found


def _lines(file: FileRecord, mark: str) -> set[str]:
    return {_words(line[1:]) for hunk in file.hunks for line in hunk.lines if line[0] == mark}


def _words(line: str) -> str:
    line = squeezed(readable(line))
    bullet = BULLET.match(line)
    return line[bullet.end() :] if bullet else line
