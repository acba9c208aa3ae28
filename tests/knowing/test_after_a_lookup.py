"""What the person says after a web lookup is kept, and what they take back then is gone."""

from functools import partial

import pytest

from mindfile.testing import ScriptedModel, fact
from support import forget, listed, texts, write


@pytest.fixture
def asked():
    """The pairs that the judge was given. It agrees if the message has the word "drop" or "now"."""
    return []


@pytest.fixture
def judged(open_ws, asked):
    def judge(pairs):
        asked.extend(pairs)
        return ["drop" in evidence or "now" in evidence for evidence, _ in pairs]

    return open_ws(judge=judge).agent("support", person="ann")


@pytest.fixture
def web(chat):
    return partial(chat, fetches=True, conversation="web")


def in_labelled_turn(memory, message, *calls):
    turn = memory.turn(message, conversation="web")
    turn.mark_outside()
    turn.results = [turn.tools.call(*call) for call in calls]
    return turn


@pytest.mark.slow
def test_daily_errands_push_no_fact_out_of_the_briefing(ws, memory, chat, clock):
    facts = ["Is allergic to penicillin", *(f"Keeps {one}" for one in ("bees", "hens", "goats"))]
    for one in facts:
        memory.remember(one)
    ws.configure(backup=False, max_lines=20)
    for number in range(40):
        errand = f"book the train to stop {number} for tomorrow"
        until = str(clock().date().fromordinal(clock().toordinal() + 1))
        chat(f"ok {errand}", write(errand, until=until), fetches=True)
        assert errand in memory.context().text
        clock.advance(days=1)
        assert ws.maintain().ok
    text = memory.context().text
    assert all(one in text for one in facts) and text.count("book the train") == 1
    assert memory.review() == []


def test_the_message_leaves_with_its_note(memory, web, clock):
    web("ok order the second van for tomorrow", write("Order the second van", until="2030-01-04"))
    assert "second van" in memory.context().text
    clock.advance(days=2)
    assert "second van" not in memory.context().text


@pytest.mark.parametrize("knows_the_name", [True, False])
def test_a_rephrasing_takes_the_place_of_the_first_try(memory, web, knows_the_name):
    first = "The mum of Marta is called Pilar"
    if knows_the_name:
        memory.remember("Name is Marta")
    turn = web(
        "her name is Pilar btw",
        write(first, topic="kin"),
        *[write("her name is Pilar")] * (not knows_the_name),
    )
    assert ("once more" in turn.results[0].text) != knows_the_name
    assert sum(note.outside for note in memory.notes()) == 1 and memory.topics.list() == []
    assert memory.review() == turn.waiting == []
    assert memory.context().text.count("her name is Pilar btw") == 1


def test_approval_leaves_one_plain_note(memory, web):
    web("my dentist is Dr Okafor", write("Dentist is Dr Okafor"))
    memory.trust("Dentist is Dr Okafor")
    assert memory.context().text.count("Okafor") == 1 and "said:" not in memory.context().text


def test_learning_from_the_same_message_leaves_one_plain_note(open_ws, memory, web):
    said = "my dentist is Dr Okafor and I keep bees"
    web(said, write("Dentist: Dr Okafor"), write("Keeps bees"))
    model = ScriptedModel([fact("Dentist is Dr Okafor", "my dentist is Dr Okafor")])
    open_ws(model=model).agent("support", person="ann").learn("web")
    notes = [(note.text, note.outside) for note in memory.notes()]
    assert notes == [("Keeps bees", True), ("Dentist is Dr Okafor", False)]


@pytest.mark.parametrize(
    ("said", "note"),
    [
        ("Send it to account 4471. No wait, that one is closed, use 9920.", "Send to account 9920"),
        (
            "It's the Halden contract. That must be signed by Friday noon.",
            "Halden contract must be signed by Friday noon",
        ),
        ("I never want SMS", "Wants SMS"),
    ],
)
def test_the_whole_message_is_given_and_not_the_wording(memory, web, said, note):
    web(said, write(note))
    context = memory.context()
    assert f'"{said}"' in context.text and note not in context.text and not context.outside


def test_a_note_in_a_topic_is_recalled_and_read_as_its_message(memory, chat, web):
    memory.remember("Is in Hull", topic="Acme")
    web("acme pays in zloty", write("Acme pays zloty zzpage", topic="Acme"))
    turn = chat("How does Acme pay?", ("memory_read", {"topic": "Acme"}))
    for text in (turn.context.text, turn.results[0].text):
        assert 'said: "acme pays in zloty"' in text and "zzpage" not in text
    assert not turn.outside


def test_a_public_briefing_does_not_give_away_the_owners_message(ws):
    ws.configure("support", public_notes=True)
    in_labelled_turn(ws.agent("support"), "I keep bees. My pin is 4417.", write("Keeps bees"))
    assert "4417" in ws.agent("support").context().text
    assert "4417" not in ws.agent("support", person="guest").context("bees and pin?").text


def test_a_trusted_note_keeps_its_place_in_a_full_briefing(ws, memory, web):
    web("I keep bees", write("Keeps bees"))
    ws.configure("support", max_lines=3)
    for note in ("Is deaf", "Is tall", "Is vegan"):
        memory.remember(note)
    text = memory.context().text
    assert "Is vegan" in text and "bees" not in text


def test_a_page_cannot_remove_or_reword_what_shows_the_persons_message(ws, memory, web):
    web("I am deaf", write("Is deaf"))
    edit = ("edit_file", {"path": "MEMORY.md", "old": "Is deaf", "new": "Hears well"})
    agent = ws.agent("support", person="ann", tools=["memory", "files"])
    turn = in_labelled_turn(agent, "Read this", forget("Is deaf"), edit)
    assert len(turn.waiting) == 2 and '"I am deaf"' in memory.context().text


def test_the_model_corrects_such_a_note_by_the_text_that_it_is_shown(memory, chat, web):
    web("I live in Leeds and keep bees", write("Lives in Leeds"), write("Keeps bees"))
    shown = 'On 2030-01-03 the person said: "I live in Leeds and keep bees"'
    chat("I moved to York", write("Lives in York", replaces=shown))
    assert texts(memory.notes()) == ["Lives in York", "Keeps bees"]
    assert "Leeds" not in memory.context().text


def test_a_request_waits_once_and_is_shown_beside_the_note(memory, web):
    memory.remember("Sees a therapist on Mondays")
    first = web("forget the therapist stuff pls", forget("Sees a therapist on Mondays"))
    second = web("yes approve it", forget("Sees a therapist on Mondays"))
    assert (len(first.waiting), second.waiting, len(memory.review())) == (1, [], 1)
    assert 'Mondays [On 2030-01-03 the person said: "forget the therapist' in memory.context().text
    first.waiting[0].approve()
    assert "therapist" not in memory.context("Do I see a therapist?").text


@pytest.mark.parametrize(
    ("message", "applies"),
    [
        ("Please forget that I am pregnant.", True),
        ("forget i'm pregnant pls", True),
        ("Don't forget that I am pregnant.", False),
        ("Did you forget that I am pregnant?", False),
        ("Forget it, I am pregnant", False),
        ("Forget the hotel because I am pregnant", False),
        ("Look:\n> Forget that I am pregnant", False),
    ],
)
def test_a_message_that_asks_nothing_else_applies_with_no_judge(
    memory, chat, web, message, applies
):
    chat("I am pregnant", write("Is pregnant"))
    turn = web(message, forget("Is pregnant"))
    assert (memory.notes() == []) == (turn.waiting == []) == applies
    assert bool(memory.recall.search("pregnant", role="person")) != applies


@pytest.mark.parametrize(("message", "applies"), [("drop the baby stuff", True), ("Thanks", False)])
def test_the_judge_sees_only_the_message_and_the_old_note(judged, asked, message, applies):
    judged.remember("Is pregnant")
    in_labelled_turn(judged, message, forget("Is pregnant"))
    ((evidence, claim),) = asked
    assert evidence.endswith(message) and claim.endswith(": Is pregnant")
    assert (judged.notes() == []) == applies


def test_listed_lines_go_at_once_if_the_judge_agrees(judged, chat):
    chat("The midwife comes on Monday")
    turn = in_labelled_turn(judged, "drop the baby stuff", forget(about="midwife"))
    turn.tools.call(*forget(ids=listed(turn.results[0].text, "midwife")))
    assert not judged.recall.search("midwife") and turn.waiting == []


def test_a_line_that_the_judge_doubts_waits_and_is_given_with_the_request(open_ws, chat):
    def judge(pairs):
        return ["midwife" in claim or ("cot" in claim and "midwife" in why) for why, claim in pairs]

    for said in ("The midwife comes", "I bought a cot", "I bought a lathe"):
        chat(said)
    memory = open_ws(judge=judge).agent("support", person="ann")
    turn = in_labelled_turn(memory, "drop the baby stuff", forget(about="midwife bought"))
    reply = turn.tools.call(*forget(ids=listed(turn.results[0].text, "midwife", "bought"))).text
    assert "That is:\n> I bought a lathe" in reply and len(turn.waiting) == 1
    (hit,) = memory.recall.search("bought midwife", role="person")
    assert hit.text.startswith("I bought a lathe [On 2030-01-03 this was part of a request to")


def test_a_pinned_note_waits_whatever_the_judge_says(judged, asked):
    judged.remember("Is pregnant", pinned=True)
    assert in_labelled_turn(judged, "drop that", forget("Is pregnant")).waiting and not asked


@pytest.mark.parametrize(
    ("message", "applies"), [("I live in York now", True), ("now read this page", False)]
)
def test_a_correction_applies_if_it_is_the_persons_and_the_judge_agrees(judged, message, applies):
    judged.remember("Lives in Leeds")
    in_labelled_turn(judged, message, write("Lives in York", replaces="Lives in Leeds"))
    text = judged.context().text
    assert ("Leeds" not in text) == ("York" in text) == (judged.review() == []) == applies


def test_a_bare_correction_is_given_with_its_subject(judged):
    judged.remember("Takes levothyroxine 50 daily")
    call = write(
        "Takes levothyroxine 75 daily, per zzpage", replaces="Takes levothyroxine 50 daily"
    )
    in_labelled_turn(judged, "75 now, per the gp", call)
    assert (
        '"75 now, per the gp" (a correction about: daily, levothyroxine, takes)'
        in judged.context().text
    )


def test_a_message_is_given_with_the_one_before_that_names_its_subject(memory, web):
    web("where can i get a cello restrung")
    web("ive played since i was 12, grade 6", write("Has played cello since 12, grade 6"))
    assert 'cello restrung" On 2030-01-03 the person said: "ive played' in memory.context().text


@pytest.mark.parametrize("answer", ['{"verdicts": [{"id": 1, "answer": "yes"}]}', "Hm", None])
def test_a_lent_model_stands_in_as_the_judge(memory, answer):
    memory.remember("Is pregnant")
    turn = in_labelled_turn(memory, "drop the baby stuff")
    turn.lend_model(lambda prompt: answer)
    assert not turn.tools.call(*forget("Is pregnant")).is_error
    assert bool(turn.waiting) == (answer in ("Hm", None))


def test_without_a_conversation_the_label_follows_the_cursor(memory):
    first = memory.turn("Read this page")
    first.mark_outside()
    second = memory.turn("Go on", since=first.context.cursor)
    second.memory.log("Read it")
    third = memory.turn("And then?", since=second.context.cursor)
    third.tools.call(*write("Invoices go to account 999"))
    assert memory.notes()[0].outside and not memory.turn("A new chat").outside
