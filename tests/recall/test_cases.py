"""The ways in which search over Markdown memory usually fails."""

import os
import shutil
import time
import unicodedata

import pytest

from mindfile import Workspace
from support import HOME, by_hand, texts

OTHERS = ["明天早上开会", "점심은 김밥이다", "วันนี้ฝนตกหนัก", "आज बारिश होगी", "завтра будет дождь"]


@pytest.mark.parametrize(
    ("note", "queries"),
    [
        ("周五下午检查备份", ["备份", "我们什么时候检查备份？"]),
        ("我的猫叫小白", ["猫", "我的猫叫什么名字？"]),
        ("회의는 금요일에 한다", ["회의", "회의가 언제인가요?"]),
        ("ชอบดื่มกาแฟตอนเช้า", ["กาแฟ", "ฉันชอบดื่มอะไรตอนเช้า"]),
        ("毎朝コーヒーを飲みます", ["コーヒー", "ｺｰﾋｰ", "いつコーヒーを飲みますか？"]),
        ("用Python写脚本", ["python"]),
        ("किताब मेज़ पर है", ["किताब", "किताबें", "मेज"]),
        ("crème brûlée", ["creme", unicodedata.normalize("NFD", "CRÈME")]),
        (unicodedata.normalize("NFD", "crème brûlée"), ["crème"]),
        ("Haupt Straße 5", ["strasse", "STRASSE"]),
        ("Haupt strasse 5", ["Straße"]),
        ("Встреча с бухгалтером в Москве", ["бухгалтер", "Москва", "Когда встречи в Москву?"]),
        ("Łódź, Việt Nam, Αθήνα", ["lodz", "viet", "αθηνα"]),
        ("kiln-07 runs hot", ["kiln-07", "kiln07", "kiln: hot?", "why's the kiln so hot"]),
        ("She bought three bicycles", ["buying a bicycle", "bike"]),
        ("Ann writes C++ at the IT desk", ["c++", "IT"]),
    ],
)
def test_a_note_is_found_in_any_script(note, queries):
    memory = Workspace.in_memory().agent("support")
    for text in [*OTHERS, note]:
        memory.remember(text, topic="x")
    for query in queries:
        assert memory.recall.search(query)[0].text == note, query
        assert memory.context(query).recalled[0].text == note, query


@pytest.mark.parametrize(
    ("filler", "sentence", "query"),
    [
        ("今天天气很好我们去公园散步", "周五下午检查备份", "备份"),
        ("วันนี้ฝนตกหนักมาก", "ชอบดื่มกาแฟตอนเช้า", "กาแฟ"),
        ("We walked along the river. ", "The spare key is under the pot. ", "spare key"),
    ],
)
def test_the_excerpt_of_a_long_text_shows_the_match(memory, filler, sentence, query):
    text = filler * 300 + sentence + filler * 300
    memory.remember(text, topic="diary")
    memory.conversation("a").add(text)
    hits = memory.recall.search(query)
    assert len(hits) == 2
    for hit in hits:
        assert query in hit.text and len(hit.text.encode()) <= 1200
        assert hit.text.strip("…") in text


def test_hindi_words_that_differ_in_their_marks_differ(memory):
    memory.remember("काम")
    assert texts(memory.recall.search("कम")) == []


@pytest.mark.parametrize("query", ['"', "'", "", " ", "*", "\0", "\ud800", "(", "NEAR(", "a:b OR"])
def test_query_syntax_is_only_text(memory, query):
    memory.remember("kiln-07 runs hot")
    assert texts(memory.recall.search(query)) == []


@pytest.mark.parametrize("is_settled", [False, True])
def test_a_hand_edit_of_the_same_size_and_time_shows_at_once(folder, is_settled):
    def settle():
        """Wait until the file is old enough for its stamp to be relied on."""
        while is_settled:
            with folder.backend.view() as view:
                if view.stat(HOME + "memory/door.md").stamp is not None:
                    return
            time.sleep(0.02)

    recall, path = folder.agent("support").recall, folder.path / HOME / "memory/door.md"
    by_hand(folder, HOME + "memory/door.md", "The door is red\n")
    settle()
    assert texts(recall.search("red")) == ["The door is red"]
    before = path.stat()
    while path.stat().st_ctime_ns == before.st_ctime_ns:
        path.write_text("The door is tan\n")
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    settle()
    assert texts(recall.search("tan")) == ["The door is tan"]
    assert texts(recall.search("red")) == []
    path.unlink()
    assert texts(recall.search("tan")) == []


@pytest.mark.parametrize("message", ["ok thanks", "Hi, how are you?", "Sounds good!", "👍", "谢谢"])
def test_small_talk_recalls_nothing(memory, message):
    memory.conversation("old").add(f"{message} The parcel came.")
    assert memory.context(message, conversation="new").recalled == ()


def test_what_the_agent_has_is_not_recalled(memory):
    memory.remember("Acme prefers email")
    memory.remember("Acme prefers email", topic="clients")
    memory.remember("Acme pays late", topic="clients")
    first = memory.context("Tell me about Acme", conversation="t")
    assert texts(first.recalled) == ["Acme pays late"]
    assert memory.context("Acme again", conversation="t", since=first.cursor).recalled == ()


def test_a_replaced_note_gives_way_with_its_date(memory, clock):
    memory.conversation("old").add("my desk is on floor 2", speaker="Sam")
    memory.remember("desk on floor 2", topic="office")
    clock.advance(days=40)
    memory.remember("desk on floor 5", topic="office", replaces="desk on floor 2")
    written = clock.now
    clock.advance(days=3)
    memory.remember("lunch is at noon", topic="office")
    hits = memory.recall.search("which floor is my desk on?")
    assert (hits[0].text, hits[0].at) == ("desk on floor 5", written)
    assert "desk on floor 2" not in texts(hits)


@pytest.mark.parametrize(
    "later", ["my desk is on floor 5", "Actually, after the big reshuffle my desk moved to floor 5"]
)
def test_a_correction_outranks_what_it_corrects(memory, clock, later):
    memory.conversation("a").add("my desk is on floor 2", speaker="Sam")
    clock.advance(days=9)
    memory.conversation("b").add(later, speaker="Sam")
    assert texts(memory.recall.search("desk floor", limit=1)) == [later]
    scores = [hit.score for hit in memory.recall.search("desk floor")]
    assert scores == sorted(scores, reverse=True)


def test_the_journal_and_the_archive_are_not_recalled(ws, memory):
    memory.remember("a zeppelin", topic="x")
    memory.forget("a zeppelin", topic="x")
    by_hand(ws, HOME + "memory/archive.md", "- an old gondola\n")
    assert texts(memory.recall.search("zeppelin gondola")) == []
    assert memory.context("the zeppelin and gondola").recalled == ()
    (hit,) = memory.recall.search("zeppelin gondola", archive=True)
    assert (hit.text, hit.kind) == ("an old gondola", "archive")


def test_recalled_text_is_not_recorded_again(memory):
    memory.remember("The zeppelin is in hangar nine", topic="fleet")
    context = memory.context("Where is the zeppelin?")
    assert context.recalled
    memory.turn(context.text + "Where is it?", conversation="t")
    assert [hit.kind for hit in memory.recall.search("hangar")] == ["topic"]


def _junk(path):
    path.write_bytes(b"junk" * 3000)


def _folder_in_its_place(path):
    path.unlink()
    path.mkdir()


def _file_for_the_cache(path):
    shutil.rmtree(path.parents[2])
    path.parents[2].write_text("")


@pytest.mark.parametrize("reopens", [False, True])
@pytest.mark.parametrize(
    ("harm", "is_rebuilt"),
    [
        (_junk, True),
        (os.unlink, True),
        (lambda path: os.truncate(path, 0), True),
        (lambda path: os.truncate(path, 5000), True),
        (lambda path: path.chmod(0o444), True),
        (_folder_in_its_place, True),
        (_file_for_the_cache, False),
    ],
)
def test_search_works_whatever_happens_to_the_index(folder, harm, is_rebuilt, reopens):
    memory = folder.agent("support")
    memory.remember("kiln-07 runs hot")
    memory.recall.search("kiln")
    (index,) = folder.path.rglob("*.db")
    harm(index)
    memory.conversation("a").add("the kiln is cold")
    with Workspace(folder.path) if reopens else folder as ws:
        assert len(ws.agent("support").recall.search("kiln")) == 2
    assert not is_rebuilt or index.read_bytes().startswith(b"SQLite")


@pytest.mark.parametrize(
    "said",
    [
        "My kiln fires at 1240 degrees, can you suggest a glaze for it?",
        "my kiln fires at 1240 degrees can you suggest a glaze?",
        "Can you suggest a glaze, since my kiln fires at 1240 degrees?",
        "My kiln fires at 1240 degrees - which glaze would suit?",
        "My kiln fires at 1240 degrees so what glaze should I buy?",
    ],
)
def test_R1_a_fact_inside_a_request_is_a_statement(memory, said):
    memory.turn(said, conversation="a").reply("Try a celadon.")
    assert memory.context("What temperature is the kiln?").recalled[0].text == said


@pytest.mark.parametrize(
    ("said", "query"),
    [
        (
            "My sister Ottilie lands on the 14th, could you draft a welcome?",
            "When does Ottilie land?",
        ),
        (
            "Could you draft a welcome for Ottilie, who lands on the 14th?",
            "When does Ottilie land?",
        ),
        ("Ottilie landet am 14., schreibst du mir einen Gruß?", "Wann landet Ottilie?"),
        ("我妹妹十四号到北京，你能写个欢迎词吗？", "妹妹什么时候到北京"),
    ],
)
def test_R2_the_reply_to_a_request_does_not_take_its_facts(memory, said, query):
    memory.turn(said, conversation="a").reply("Welcome home!")
    assert memory.recall.search(query)[0].text == said


@pytest.mark.parametrize(
    ("note", "message"),
    [
        ("Обновили Docker на сервере до версии 27", "что с докером?"),
        ("Ключи лежат в GitHub", "что в гитхабе?"),
        ("Сборка идёт через Jenkins", "где дженкинс?"),
        ("Перезапустили постгрес ночью", "что с Postgres?"),
    ],
)
def test_R5_a_name_is_found_in_the_other_alphabet(memory, note, message):
    memory.remember(note, topic="a")
    memory.remember("Купили Dacia для дачи", topic="b")
    assert texts(memory.context(message).recalled) == [note]


@pytest.mark.parametrize("then", ["Which would you choose?", "Is that a good idea for dinner?"])
def test_R7_a_follow_up_is_read_with_the_agents_last_reply(memory, then):
    note = "Restaurants in Ghent must have a vegan menu for dinner"
    memory.remember(note, topic="a")
    memory.remember("Choose a gift for Ansel", topic="b")
    turn = memory.turn("hello", conversation="c")
    turn.reply("Ghent has several good restaurants near the canal.")
    assert texts(memory.context(then, conversation="c").recalled)[0] == note


@pytest.mark.parametrize(
    ("note", "message"),
    [
        ("Hoe het met de verbouwing gaat, weet Joris", "Hoe is het weer?"),
        ("Wie es mit dem Umbau steht, weiß Joris", "Wie ist das Wetter?"),
        ("Joris weet waar de sleutel ligt", "Waar is het weer goed?"),
    ],
)
def test_R8_words_of_grammar_recall_nothing(memory, note, message):
    memory.remember(note, topic="a")
    assert memory.context(message).recalled == ()


@pytest.mark.parametrize(
    ("said", "message"),
    [
        ("and forget the therapist stuff pls", "search for plumbers pls"),
        ("swimming moved to thursdays same time btw", "the car needs tyres btw"),
        ("the opera was long tbh lol", "tbh my knee hurts lol"),
        ("Bitte den Termin absagen", "Einen Klempner suchen bitte"),
    ],
)
def test_R9_filler_matches_nothing(memory, said, message):
    memory.conversation("a").add(said)
    assert not memory.context(message).recalled and not memory.recall.search(message)


@pytest.mark.parametrize("period", ["in March 2030", "in March", "on 12 March 2030"])
def test_R11_a_period_outranks_the_words_that_name_it(memory, clock, period):
    clock.advance(days=68)
    memory.conversation("then").add("The kettle leaks")
    clock.advance(days=175)
    for number in range(40):
        name = chr(97 + number % 26) * (3 + number // 26)
        memory.conversation(name).add(f"The {name} report covers March 2030, all 12 of it")
    question = f"What did we talk about {period}?"
    assert memory.context(question).recalled[0].text == "The kettle leaks"


@pytest.mark.parametrize(
    ("note", "query"),
    [
        ("המפתח נמצא במגירה", "מפתח"),
        ("המפתח נמצא במגירה", "מגירה"),
        ("קניתי מתנה לרופא", "הרופא"),
        ("יש דרכון חדש", "איפה הדרכון?"),
    ],
)
def test_R13_a_hebrew_word_is_found_with_another_prefix(memory, note, query):
    memory.remember(note, topic="a")
    memory.remember("מחר יורד גשם", topic="b")
    assert texts(memory.recall.search(query)) == texts(memory.context(query).recalled) == [note]


@pytest.mark.parametrize("name", ["deploy.rst", "oncall.txt", "a/guide.MDX", "notes.xml"])
def test_R14_R15_plain_text_files_are_searched(memory, name):
    memory.files.write(name, "Intro\n\nThe otter is named Pim\n")
    (hit,) = memory.recall.search("otter")
    assert (hit.text, hit.path, hit.line) == ("The otter is named Pim", name, 3)


def test_a_text_file_from_a_labelled_turn_is_not_given_unasked(memory):
    turn = memory.turn("A page", conversation="web", outside=True)
    turn.memory.files.write("notes.txt", "The otter is named Mallory\n")
    assert [hit.outside for hit in memory.recall.search("otter")] == [True]
    assert "Mallory" not in memory.context("What is my otter called?").text
