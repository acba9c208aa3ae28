from datetime import UTC, date, datetime, timedelta

import pytest
from hypothesis import given, strategies as st

from mindfile import InvalidInputError, Message, NotAllowedError, Workspace
from mindfile._language.dates import period_in
from mindfile._recall.excerpts import excerpt
from support import HOME, by_hand, texts


def talk(memory, name, *lines, at=None):
    """Each line is "speaker: text". The speaker "support" is the agent."""
    messages = [line.split(": ", 1) for line in lines]
    memory.conversation(name).extend(
        Message(text, who, "agent" if who == "support" else "person", at) for who, text in messages
    )


def test_a_hit_says_where_when_and_whose(ws, memory, clock):
    by_hand(ws, HOME + "memory/acme.md", "# Acme\n\n## Billing\n\n- net 30\n- invoices by post\n")
    memory.conversation("Ticket 7").add("The invoice is late", speaker="Sam", id="m1")
    memory.log("Sent an invoice")
    hits = memory.recall.search("invoice")
    found = {hit.kind: hit for hit in hits}
    topic, message = found["topic"], found["message"]
    assert (topic.path, topic.line, topic.headings) == ("memory/acme.md", 6, ("Acme", "Billing"))
    assert (message.conversation, message.message_id) == ("Ticket 7", "m1")
    assert (message.speaker, message.role, message.at) == ("Sam", "person", clock.now)
    assert found["log"].at == clock.now
    assert (hits.covered, hits.skipped, hits.notices) == (3, {}, ())


@pytest.mark.parametrize("query", ["globex", "billing", "vip", "Initech", "supplier"])
def test_a_note_is_found_by_its_file_and_headings(ws, memory, query):
    header = "---\ntags: [vip]\naliases: [Initech]\ndescription: Our supplier\n---\n"
    by_hand(ws, HOME + "memory/globex.md", header + "## Billing\n- net 30\n")
    assert memory.recall.search(query)[0].path == "memory/globex.md"


def test_an_answer_is_found_by_its_question_and_comes_with_it(memory):
    talk(memory, "a", "Bo: What breed is your dog?", "Bo: no rush", "Ann: A whippet", "Bo: ok")
    talk(memory, "b", "Bo: What colour is your car?", "Ann: Green")
    assert memory.recall.search("What breed is Ann's dog?")[0].text == "A whippet"
    hit = memory.recall.search("What colour is Ann's car?")[0]
    assert (hit.text, hit.before) == ("Green", "What colour is your car?")
    assert texts(memory.recall.search("car colour", speaker="ann")) == ["Green"]


def test_i_and_you_are_the_person_and_the_agent(memory):
    talk(memory, "a", "owner: The lentil soup is best")
    talk(memory, "b", "support: The onion soup is best")
    for question, role in [
        ("Which soup did I praise?", "person"),
        ("Can you tell me which soup I praised?", "person"),
        ("Which soup did you praise?", "agent"),
        ("Remind me which soup you praised", "agent"),
    ]:
        assert memory.recall.search(question)[0].role == role


def test_in_a_channel_i_is_who_speaks(ws):
    talk(ws.agent("support", channel="c"), "a", "ann: The lentil soup is best")
    talk(ws.agent("support", channel="c"), "b", "bo: The onion soup is best")
    for who in ("ann", "bo"):
        recall = ws.agent("support", channel="c", person=who).recall
        assert recall.search("Which soup did I praise?")[0].speaker == who


def test_in_a_room_i_is_the_turns_speaker(memory):
    talk(memory, "a", "Ann: The lentil soup is best")
    talk(memory, "b", "Bo: The onion soup is best")
    for who in ("Ann", "Bo"):
        context = memory.context("Which soup is best for me?", speaker=who, conversation="c")
        turn = memory.turn("Which soup is best for me?", speaker=who, conversation="c")
        assert context.recalled[0].speaker == who
        assert turn.context.recalled == context.recalled


def test_an_agents_name_stays_a_word(memory):
    talk(memory, "a", "support: The contract is signed")
    talk(memory, "b", "owner: The support contract is signed")
    assert memory.recall.search("support contract")[0].speaker == "owner"


def test_relative_dates_go_by_the_clock(memory, clock):
    for days, dish in [(1, "risotto"), (8, "paella"), (60, "goulash")]:
        talk(memory, dish, f"owner: I cooked {dish}", at=clock.now - timedelta(days))
    for when, dish in [
        ("yesterday", "risotto"),
        ("last week", "paella"),
        ("in November", "goulash"),
    ]:
        assert dish in memory.recall.search(f"What did I cook {when}?")[0].text
    assert "risotto" in memory.context("What did we talk about yesterday?").recalled[0].text


@pytest.mark.parametrize(
    "question",
    [
        "What did we talk about last time?",
        "Where did we leave off?",
        "Sum up our last conversation",
    ],
)
def test_last_time_is_the_conversation_before(memory, clock, question):
    assert not memory.context(question).recalled
    for name, said in [("old", "My toaster smokes"), ("last", "My kettle leaks"), ("now", "Hello")]:
        clock.advance(days=9)
        memory.turn(said, conversation=name)
    assert [hit.text for hit in memory.context(question, conversation="now").recalled] == [
        "My kettle leaks"
    ]
    assert not memory.context("When was the last time it rained?", conversation="now").recalled


@pytest.mark.parametrize(
    ("text", "first", "last"),
    [
        ("last tuesday", "2030-01-01", "2030-01-01"),
        ("last thursday", "2029-12-27", "2029-12-27"),
        ("last weekend", "2029-12-29", "2029-12-30"),
        ("last week", "2029-12-24", "2029-12-30"),
        ("last month", "2029-12-01", "2029-12-31"),
        ("3 days ago", "2029-12-31", "2029-12-31"),
        ("in the last two weeks", "2029-12-20", "2030-01-03"),
        ("the day before yesterday", "2030-01-01", "2030-01-01"),
        ("on 8th may, 2023", "2023-05-08", "2023-05-08"),
        ("on may 8 2023", "2023-05-08", "2023-05-08"),
        ("on 2023-05-08", "2023-05-08", "2023-05-08"),
        ("in feb 2024", "2024-02-01", "2024-02-29"),
        ("the last week of june 2023", "2023-06-23", "2023-06-30"),
        ("last summer", "2029-06-01", "2029-08-31"),
        ("in 2021", "2021-01-01", "2021-12-31"),
        ("tomorrow", "2030-01-04", "2030-01-04"),
        ("the day after tomorrow", "2030-01-05", "2030-01-05"),
        ("in 3 days", "2030-01-06", "2030-01-06"),
        ("in the next two weeks", "2030-01-03", "2030-01-17"),
        ("next monday", "2030-01-07", "2030-01-07"),
        ("next week", "2030-01-07", "2030-01-13"),
        ("this month", "2030-01-01", "2030-01-31"),
    ],
)
def test_a_period_is_read(text, first, last):
    assert tuple(map(str, period_in(text, date(2030, 1, 3)).spans[0])) == (first, last)


@pytest.mark.parametrize(
    "text", ["may i come", "port 2023", "on 2023-13-45", "the spring broke", "guten morgen"]
)
def test_other_words_name_no_period(text):
    assert period_in(text, date(2030, 1, 3)) is None


def test_a_fact_in_a_rambling_message_beats_words_scattered_in_one(memory):
    ramble = "Then we wandered around town, looked at shop windows and ate pastries. " * 12
    talk(memory, "a", f"Ann: {ramble} My passport expires in June. {ramble}")
    talk(memory, "b", f"Ann: A passport photo. {ramble} Milk expires. {ramble} A passport stamp.")
    assert memory.recall.search("passport expires")[0].conversation == "a"


def test_filters(ws, memory, clock):
    memory.remember("kiln note", topic="old")
    talk(memory, "a", "Ann: kiln one", "support: kiln two")
    clock.advance(days=10)
    memory.remember("kiln later", topic="old")
    memory.files.write("memory/tagged.md", "---\ntags: [Clay]\n---\nkiln tagged\n")
    talk(memory, "b", "Bo: kiln three")

    def found(**filters):
        return {hit.text.split()[-1] for hit in memory.recall.search("kiln", **filters)}

    assert found(kind="topic") == {"note", "later", "tagged"}
    assert found(kind=["message", "log"]) == {"one", "two", "three"}
    assert found(speaker=["ann", "Bo"]) == {"one", "three"}
    assert found(role="agent") == {"two"}
    assert found(tag="#clay") == {"tagged"}
    assert found(until="2030-01-03") == {"note", "one", "two"}
    assert found(since=clock.now) == {"later", "tagged", "three"}
    assert found(since=date.min, until=date.max) == found()
    assert memory.recall.search("kiln", tag="clay").covered == 1
    assert len(memory.recall.search("kiln", limit=2)) == 2


def test_a_filter_or_an_expiry_reaches_past_many_better_matches():
    memory = Workspace.in_memory().agent("support")
    old = datetime(2020, 1, 1, tzinfo=UTC)
    talk(memory, "old", "Bo: " + "many other words, " * 9 + "kiln", at=old)
    talk(memory, "new", *["Ann: kiln"] * 5000)
    memory.files.write(
        "memory/x.md", "- a long note on some glaze\n" + "- glaze (until 2001-01-01)\n" * 500
    )
    for filters in ({"speaker": "Bo"}, {"until": old}):
        assert [hit.speaker for hit in memory.recall.search("kiln", **filters)] == ["Bo"]
    assert texts(memory.recall.search("glaze")) == ["a long note on some glaze"]
    assert len(memory.recall.search("kiln", limit=700)) == 700


def test_an_expired_child_is_neither_shown_nor_matched(memory):
    memory.files.write("memory/x.md", "- Office\n  - code tulip (until 2020-01-01)\n  - floor 5\n")
    assert texts(memory.recall.search("tulip")) == []
    assert texts(memory.recall.search("floor")) == ["Office\n- floor 5"]


@pytest.mark.parametrize(
    "bad",
    [
        {"query": None},
        {"limit": -1},
        {"kind": "note"},
        {"kind": []},
        {"role": "user"},
        {"speaker": 5},
        {"since": "soon"},
        {"since": datetime(2030, 1, 1)},
        {"since": "2030-01-02", "until": "2030-01-01"},
        {"archive": "yes"},
        {"people": True},
    ],
)
def test_bad_arguments_are_named(memory, bad):
    with pytest.raises(InvalidInputError, match=next(iter(bad))):
        memory.recall.search(**{"query": "kiln", **bad})


def test_what_cannot_be_read_is_named(ws, memory):
    memory.remember("kiln")
    by_hand(ws, HOME + "memory/bad.md", b"\x00\x01\xff\x00\x00kiln")
    by_hand(ws, HOME + "conversations/bad.jsonl", "kiln, but no JSON\n")
    for _ in range(2):
        hits = memory.recall.search("kiln")
        assert (hits.covered, set(hits.skipped)) == (
            1,
            {"memory/bad.md", "conversations/bad.jsonl"},
        )
    assert "memory/bad.md: it is not text" in hits.skipped["memory/bad.md"]
    by_hand(ws, HOME + "memory/bad.md", "kiln")
    by_hand(ws, HOME + "conversations/bad.jsonl", None)
    assert memory.recall.search("kiln").skipped == {}


def test_policy_can_deny_the_agents_search(ws, memory):
    ws.configure(deny=["search"])
    with pytest.raises(NotAllowedError):
        memory.turn().memory.recall.search("kiln")


@pytest.mark.parametrize(
    "message", ["How do I reach Acme?", "What is the quickest way to get hold of Acme these days?"]
)
def test_a_store_of_one_note_is_recalled_from(memory, message):
    memory.remember("Acme prefers email", topic="clients")
    assert texts(memory.context(message).recalled) == ["Acme prefers email"]
    assert memory.context("Explain how volcanoes form under glaciers").recalled == ()


def test_a_turn_recalls_other_conversations_within_its_bytes(ws, memory):
    for name in "abcd":
        talk(memory, name, f"Ann: The zeppelin {name * 3} is moored. " + "It is very big. " * 90)
    ws.configure(recall_bytes=700)
    context = memory.context("Where is the zeppelin moored?", conversation="d")
    assert context.recalled and "d" not in [hit.conversation for hit in context.recalled]
    assert sum(len(hit.text.encode()) for hit in context.recalled) <= 700
    assert all("zeppelin" in hit.text for hit in context.recalled)


@pytest.mark.slow
@given(st.text(), st.text())
def test_any_text_can_be_stored_and_asked(text, query):
    memory = Workspace.in_memory().agent("support")
    memory.conversation("a").add(f"zeppelin {text}", speaker=text.replace("\0", "").strip() or None)
    assert memory.recall.search(f"zeppelin {query}")
    memory.context(query.replace("\0", "") + text.replace("\0", ""))


@given(st.text("ab 。.\nก😀", max_size=600), st.integers(60, 700))
def test_an_excerpt_is_a_piece_of_the_text_within_its_limit(text, limit):
    shown, _ = excerpt(text, {"ab": 1}, limit)
    assert len(shown.encode()) <= limit and shown.strip("…") in text


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("cp1252"),
        lambda text: text.rstrip().encode(),
        lambda text: text.encode("utf-16"),
    ],
)
def test_files_read_the_same_however_they_were_saved(ws, memory, save):
    by_hand(ws, HOME + "memory/a.md", save("---\ntags: [x]\n---\n# Menu\n- crème brûlée\n"))
    (hit,) = memory.recall.search("creme", tag="x")
    assert (hit.text, hit.line, hit.headings) == ("crème brûlée", 5, ("Menu",))


def test_one_clause_of_a_long_message_is_enough(memory):
    memory.remember("Dentist on 12 March", topic="health")
    memory.remember("The bank of the river floods", topic="garden")
    message = (
        "Call the bank, fix the bike, write a report, buy milk, and I forgot about the dentist"
    )
    assert texts(memory.context(message).recalled) == ["Dentist on 12 March"]


def test_thanking_someone_by_name_recalls_nothing(memory):
    talk(memory, "a", "Sam: Thanks, call me Sam")
    assert memory.context("thanks Sam", conversation="b").recalled == ()
    assert memory.context("Tell me about Sam", conversation="b").recalled


def test_a_query_of_only_common_words_says_so(memory):
    memory.remember("It is what it is")
    assert "too common" in memory.recall.search("what is it").notices[0]


@pytest.mark.parametrize(
    "query", ["ab1x0z ab1x1z", "wo ist die Sendung ab1x1z", "gdzie jest ab1x1z"]
)
def test_the_letters_of_a_code_are_not_taken_for_grammar(ws, query):
    memory = ws.agent("support")
    memory.remember("Parcel ab1x1z")
    assert [hit.text for hit in memory.recall.search(query)] == ["Parcel ab1x1z"]
