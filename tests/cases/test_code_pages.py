"""Files in a code page, with and without the setting `encoding`."""

import pytest

from mindfile import InvalidInputError, SettingsError
from support import HOME, by_hand, contents, stored, texts

BRIEFING = HOME + "MEMORY.md"
NOTES = {
    "cp1251": ("Живёт в Казани", "Любит чай"),
    "gbk": ("联通", "喜欢喝茶"),
    "shift_jis": ("東京に住んでいる", "お茶が好き"),
    "windows-1253": ("Μένει στην Αθήνα", "Πίνει τσάι"),
}


def findings(ws):
    return [(one.kind, one.line) for one in ws.check()]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r", ""])
def test_a_guess_never_rewrites_the_old_lines(ws, memory, ending):
    old = f"- Живёт в Казани{ending}".encode("cp1251")
    by_hand(ws, BRIEFING, old)
    with pytest.raises(InvalidInputError, match="setting encoding"):
        memory.remember("Любит чай")
    assert stored(ws, BRIEFING) == old
    change = memory.remember("Has a cat")
    assert stored(ws, BRIEFING).startswith(old)
    assert texts(memory.notes())[1:] == ["Has a cat"]
    assert "The encoding of MEMORY.md is a guess" in memory.context().text
    assert findings(ws) == [("encoding", None)]
    memory.journal.undo(change.id)
    assert stored(ws, BRIEFING) == old


@pytest.mark.parametrize(
    ("encoding", "secret", "kept"),
    [
        ("cp1251", "пенициллин", "Любит чай"),
        ("koi8_r", "пенициллин", "Любит чай"),
        ("cp866", "пенициллин", "Любит чай"),
        ("cp1250", "łódź żółta", "Pije herbatę"),
        ("cp1253", "πενικιλίνη", "Πίνει τσάι"),
        ("gbk", "青霉素过敏", "喜欢喝茶"),
        ("shift_jis", "ペニシリン", "お茶が好き"),
        ("euc_kr", "페니실린", "차를 좋아함"),
    ],
)
def test_a_purge_finds_its_text_in_a_code_page_that_no_setting_names(
    ws, memory, open_ws, encoding, secret, kept
):
    by_hand(ws, BRIEFING, f"- {kept}\r\n- No {secret} at all\r\n".encode(encoding))
    by_hand(ws, HOME + "memory/old.md", f"- {secret}\n- {kept}\n".encode(encoding))
    change = memory.remember("Has a cat")
    deletion = memory.files.delete("memory/old.md")

    assert ws.purge(secret.upper()).changed == (BRIEFING,)

    assert not open_ws(settings={"encoding": encoding}).purge(secret).found
    for undone in (deletion, change):
        memory.journal.undo(undone.id)
    assert stored(ws, BRIEFING) == f"- {kept}\r\n- No (purged) at all\r\n".encode(encoding)
    assert stored(ws, HOME + "memory/old.md") == f"- {kept}\n".encode(encoding)


@pytest.mark.parametrize("encoding", NOTES)
def test_the_setting_reads_and_writes_the_code_page(open_ws, encoding):
    old, new = NOTES[encoding]
    ws = open_ws(settings={"encoding": encoding})
    by_hand(
        ws, BRIEFING, f"# 猫\n- {old}\n".encode(encoding, "ignore") + f"- {new}!\n".encode(encoding)
    )
    by_hand(ws, HOME + "memory/other.md", f"- {old}\n")
    memory = ws.agent("support")
    assert old in memory.context().text and "guess" not in memory.context().text
    assert texts(memory.notes(topic="other")) == [old]
    change = memory.remember(f"{new} 2")
    assert stored(ws, BRIEFING).endswith(f"- {new} 2\n".encode(encoding))
    assert f"+- {new} 2" in memory.journal.get(change.id).diff
    assert findings(ws) == []
    memory.remember("🐈")  # the code page is known, so the whole file can become UTF-8
    assert stored(ws, BRIEFING).endswith(f"- {old}\n- {new}!\n- {new} 2\n- 🐈\n".encode())


def test_history_from_before_the_setting_can_be_read_undone_and_purged(ws, memory):
    old = "- Живёт в Казани\n".encode("cp1251")
    by_hand(ws, BRIEFING, old)
    before = memory.remember("Has a cat")
    assert "Казани" not in memory.context().text
    assert memory.recall.search("cat") and not memory.recall.search("Казани")
    ws.configure(encoding="cp1251")
    assert texts(memory.recall.search("Казани")) == ["Живёт в Казани"]
    assert "Казани" in memory.context().text
    after = memory.remember("Любит чай")
    assert memory.journal.get(before.id).files[0].before == "- Живёт в Казани\n"
    for change in (after, before):
        memory.journal.undo(change.id)
    assert stored(ws, BRIEFING) == old
    assert ws.purge("в Казани").found
    kept = b"".join(contents(ws).values())
    saved = "Казани".encode("cp1251")
    assert not any(
        one in kept for one in (saved, saved.decode("cp1252").encode(), "Казани".encode())
    )


def test_a_line_of_utf_8_in_a_file_of_the_code_page_is_reported(open_ws):
    ws = open_ws(settings={"encoding": "cp1251"})
    by_hand(ws, BRIEFING, "- Живёт\n".encode("cp1251") + "- Любит чай\n".encode())
    assert findings(ws) == [("encoding", 2)]
    assert "Любит чай" in ws.check()[0].message


def test_binary_data_that_passes_for_utf_16_is_reported_as_a_guess(ws, memory):
    by_hand(ws, BRIEFING, b"\x01\x00\x7f\x00\x10\x27\x02\x00")
    assert memory.files.read("MEMORY.md").guessed
    assert "is a guess" in memory.context().text
    assert "may be no text at all" in ws.check()[0].message


@pytest.mark.parametrize("name", ["russian", "utf-16", "base64", "rot13", "cp037", "", 1251])
def test_the_setting_must_name_a_code_page(open_ws, name):
    with pytest.raises(SettingsError, match="a code page such as"):
        open_ws(settings={"encoding": name})
