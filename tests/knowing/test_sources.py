"""A note points at the words that it came from, and forgetting follows those pointers."""

import cProfile
import json
from itertools import permutations

import pytest

from mindfile import InvalidInputError, NotFoundError, Workspace
from mindfile.storage import MemoryBackend
from mindfile.testing import ScriptedModel, fact
from support import by_hand, contents, forget, listed, log, stored, texts, write

HOME = "people/ann/agents/support/"
LUPUS = "I was diagnosed with lupus in March."


@pytest.fixture
def model():
    return ScriptedModel()


@pytest.fixture
def ws(open_ws, model):
    return open_ws(model=model)


@pytest.fixture
def lupus(chat):
    reply = "Lupus is hard, I am sorry."
    chat(f"{LUPUS} I like jazz.", write("Has lupus"), log("Told of lupus"), reply=reply)


def found(memory, query):
    return " ".join(texts(memory.recall.search(query, limit=30)))


def test_the_model_finishes_the_job_with_the_listed_ids(memory, chat, told, clock):
    said = "the test came back and it's positive. we're due in november"
    chat(said, write("Is pregnant, due November"), reply="Congratulations!", conversation="a")
    chat(
        "first midwife appt is on the 20th", log("Noted the midwife on the 20th"), conversation="a"
    )
    chat("the car is due its service in november", conversation="b")
    asking = "I lost the baby. Please forget everything about the pregnancy"
    turn = chat(asking, forget("Is pregnant, due November"), reply="I am so sorry about the baby.")
    assert "> we're due in november" in turn.results[0].text
    ids = listed(turn.results[0].text, "positive", "midwife")
    clock.advance(days=1)
    assert not chat("yes, those too", forget(ids=ids)).results[0].is_error
    clock.advance(days=2)
    known = told("what have I got coming up in November? midwife test baby")
    assert not [word for word in ("positive", "midwife", "Congrat", "baby") if word in known]
    assert "service in november" in told("When is the car's service?")


def test_about_only_lists_and_no_line_twice_in_a_turn(memory, chat):
    for number in range(50):
        chat(f"Physio visit {number} for my knee went {'well ' * 60}.", reply="Good.")
    before = len(memory.journal.entries())
    first, second = chat("Drop the knee", *[forget(about="knee physio")] * 2).results
    lines = [line for line in first.text.splitlines() if line.startswith("[")]
    assert 5 < len(lines) <= 30 and len("\n".join(lines).encode()) <= 4000
    assert all(len(line.partition(": ")[2]) <= 240 for line in lines)
    assert set(listed(first.text, "")).isdisjoint(listed(second.text, "")) and listed(
        second.text, ""
    )
    assert len(memory.journal.entries()) == before and found(memory, "knee")


def test_the_host_gets_the_same_list_with_every_kind_of_line(memory, chat, model):
    chat("Norvik pays badly", log("Norvik mailed"), reply="Norvik is small.", conversation="a")
    memory.remember("Norvik is in Hull", topic="firms")
    model.reply("- Talked of Norvik")
    memory.digest("a")
    lines = memory.forget(about="Norvik").related
    assert sorted(line.kind for line in lines) == ["agent", "digest", "log", "note", "person"]
    for line in lines[::-1]:
        memory.forget(ids=[line.id])
    assert not found(memory, "Norvik")
    with pytest.raises(NotFoundError, match="No listed line"):
        memory.forget(ids=["zzzzzz"])
    with pytest.raises(InvalidInputError):
        memory.forget("Is vegan", about="vegan")


def test_an_id_reaches_no_other_audience(ws, memory, chat):
    chat("Norvik pays badly")
    (line,) = memory.forget(about="Norvik pays").related[:1]
    assert ws.agent("support", person="bob").turn().tools.call(*forget(ids=line.id)).is_error


def test_the_hosts_forget_hides_the_sources(memory, told, lupus):
    memory.forget("Has lupus")
    assert "upus" not in told("lupus diagnosis") and "jazz" in told("jazz")


@pytest.mark.parametrize("how", ["by hand", "edit_file"])
def test_a_deleted_line_hides_its_sources_until_it_returns(ws, memory, told, lupus, how):
    if how == "by hand":
        by_hand(ws, HOME + "MEMORY.md", "")
    else:
        tools = ws.agent("support", person="ann", tools=["files"]).turn().tools
        tools.call("edit_file", {"path": "MEMORY.md", "old": "- Has lupus\n", "new": ""})
    for _ in range(2):  # before and after a turn has journaled the edit
        assert not found(memory, "lupus") and "upus" not in told("lupus diagnosis")
        memory.turn("Hello")
    by_hand(ws, HOME + "memory/health.md", "- Has lupus\n")
    for _ in range(2):
        assert LUPUS in found(memory, "lupus")
        memory.turn("Hello")


def test_the_undo_of_a_hand_edit_shows_the_sources_again(ws, memory, lupus):
    by_hand(ws, HOME + "MEMORY.md", "")
    memory.journal.undo(memory.journal.entries()[0].id)
    assert LUPUS in found(memory, "lupus")


@pytest.mark.parametrize(
    "files",
    [
        {"MEMORY.md": "", "memory/health.md": "- Has lupus\n"},
        {"MEMORY.md": "- Has lupus (pinned)\n"},
        {"MEMORY.md": "- Has lupus, and it is mild\n"},
        {"MEMORY.md": "", "memory/health.md": "- Lives with lupus\n"},
    ],
)
def test_a_move_or_a_rewording_by_hand_hides_nothing_and_keeps_the_sources(
    ws, memory, lupus, files
):
    for name, text in files.items():
        by_hand(ws, HOME + name, text)
    assert LUPUS in found(memory, "lupus")
    note = "".join(files.values())[2:-1]
    assert memory.why(note).sources[0].quote == LUPUS
    memory.forget(note)
    assert not found(memory, "lupus")


def test_a_copy_by_hand_that_stays_hides_nothing(ws, memory, lupus):
    by_hand(ws, HOME + "memory/health.md", "- Has lupus\n")
    memory.turn("Hello")
    by_hand(ws, HOME + "MEMORY.md", "")
    assert LUPUS in found(memory, "lupus")


def test_tidy_and_expiry_hide_nothing(memory, chat, clock, model):
    chat("I am in Porto this week", write("Is in Porto", until="2030-01-05"))
    clock.advance(days=9)
    model.reply([])
    memory.tidy.run()
    assert memory.notes() == [] and "I am in Porto" in found(memory, "Porto")


def test_a_value_that_is_changed_by_hand_marks_its_source(ws, memory, chat):
    chat("My locker code is 4417.", write("Locker code is 4417", topic="gym"), reply="4417, noted.")
    for code in ("9020", "1111", "4417"):
        by_hand(ws, HOME + "memory/gym.md", f"- Locker code is {code}\n")
        for _ in range(2):
            hits = texts(memory.recall.search("locker code 4417", kind="message"))
            mark = "" if code == "4417" else f" [outdated, replaced by: Locker code is {code}]"
            assert sorted(hits) == [f"4417, noted.{mark}", f"My locker code is 4417.{mark}"]
            memory.turn("Hello")


def test_removing_a_note_about_the_person_hides_its_source(ws, memory):
    turn = ws.agent("support", person="ann", tools=["about"]).turn("I am pregnant, due in June.")
    turn.tools.call("suggest_note", {"text": "Is pregnant"})
    memory.review()[0].approve()
    ws.person("ann").about.remove("Is pregnant")
    assert not found(memory, "pregnant")


MS = "Was diagnosed with multiple sclerosis in May 2031"


@pytest.fixture
def saved_later(chat):
    chat("The doctor says it's multiple sclerosis.", conversation="a")
    chat("Please remember that.", write(MS), reply="Your sclerosis is noted.", conversation="a")


def test_a_fact_that_was_saved_a_turn_later_goes_too(memory, chat, saved_later):
    chat("Drop that", forget(MS))
    assert not found(memory, "sclerosis")


def test_a_purge_hides_a_guess_and_destroys_it_only_by_its_id(ws, memory, saved_later):
    result = memory.purge(*memory.notes())
    guesses = [one for one in result.remaining if one.kind == "source"]
    assert not found(memory, "sclerosis") and {one.path for one in guesses} == {
        "conversations/a.jsonl"
    }
    assert "The doctor says" in memory.conversation("a").messages()[0].text
    for one in guesses:
        memory.purge(one.advice.rstrip(".").split()[-1])
    assert not [path for path, data in contents(ws).items() if b"sclerosis" in data]


@pytest.mark.parametrize(
    ("said", "note", "stays"),
    [
        ("I have hyperthyroidism.", "Has hypertension", "I have hyperthyroidism."),
        ("I take vitamin D. My bike is teal.", "Takes vitamin D", "My bike is teal."),
    ],
)
def test_a_purge_leaves_what_is_not_the_note(memory, chat, said, note, stays):
    if "vitamin" in note:
        chat(said, write(note), conversation="a")
    else:
        chat(said, conversation="a")
        memory.remember(note)
    memory.purge(*memory.notes())
    assert memory.conversation("a").messages()[0].text == said
    assert texts(memory.recall.search(said, role="person")) == [stays]


@pytest.mark.parametrize("employer", ["the non-profit Kelda", "the charity Kelda"])
def test_a_note_with_no_source_takes_what_restates_it(memory, chat, employer):
    chat(f"I work at {employer}.")
    memory.remember("Works at Kelda")
    memory.forget("Works at Kelda")
    assert not found(memory, "Kelda")


def test_a_correction_marks_a_source_of_an_earlier_turn(memory, chat):
    old = "Takes warfarin daily as a blood thinner"
    chat("They've put me on warfarin.", conversation="a")
    chat("It's a blood thinner, remember it", write(old), conversation="a")
    chat("Switched to apixaban", write("Takes apixaban", replaces=old))
    assert "warfarin. [outdated, replaced by: Takes apixaban]" in found(memory, "warfarin")


def test_the_reply_the_log_and_the_digest_go_whatever_their_words(memory, chat, told, model):
    calls = write("Was let go on Monday"), log("Reviewed CV after user's redundancy")
    chat("They let me go on Monday.", *calls, reply="Sorry about losing your job", conversation="a")
    chat("I like jazz", conversation="a")
    model.reply("- Was laid off\n- Likes jazz", "- Likes jazz")
    memory.digest("a")
    chat("Drop that", forget("Was let go on Monday"))
    assert not any(word in told("job redundancy laid off") for word in ("laid", "redund", "losing"))
    assert memory.digest("a").changed and "laid" not in model.prompts[1]
    assert "Likes jazz" in found(memory, "jazz") and not memory.digest("a").changed


def test_what_was_said_next_is_offered(chat):
    chat("My brother Tam is in prison.", write("Brother Tam is in prison"), conversation="a")
    chat("He got four years for fraud and is held at Barlinnie.", conversation="a")
    assert listed(chat("Drop that", forget("Brother Tam is in prison")).results[0].text, "fraud")


def test_what_was_never_saved_is_hidden_or_offered(memory, chat):
    chat("They are letting forty of us go.", reply="Being made redundant is hard.")
    reply = chat("Drop that", forget("Is being made redundant")).results[0].text
    assert not found(memory, "redundant") and listed(reply, "forty of us")


def test_the_reply_shows_a_second_fact_that_went_with_the_sentence(chat):
    chat("I'm dating Priya and I'm severely allergic to cashews.", write("Is dating Priya"))
    assert "cashews" in chat("Drop that", forget("Is dating Priya")).results[0].text


@pytest.mark.parametrize(
    ("days", "conversation", "is_hidden"), [(1, "a", True), (200, "a", False), (1, "new", False)]
)
def test_a_repeat_is_hidden_for_a_month_where_the_model_may_know_it(
    memory, chat, clock, days, conversation, is_hidden
):
    chat("I have an interview in Lisbon", write("Has a job interview in Lisbon"), conversation="a")
    memory.forget("Has a job interview in Lisbon")
    clock.advance(days=days)
    line = "Hotel for the Lisbon interview is 88412"
    turn = chat("Which hotel?", log(line), reply=line, conversation=conversation)
    assert ("hidden" in turn.results[0].text) == is_hidden == (not found(memory, "88412"))


@pytest.mark.parametrize("is_said_before", [True, False])
def test_learning_does_not_bring_the_subject_back(memory, chat, model, clock, is_said_before):
    said = "I take hydroxychloroquine for the lupus now."
    chat(LUPUS, write("Was diagnosed with lupus"), conversation="a")
    for step in ("say", "forget")[:: 1 if is_said_before else -1]:
        clock.advance(minutes=1)
        chat(said, conversation="a") if step == "say" else memory.forget("Was diagnosed with lupus")
    model.reply([fact("Is being treated for lupus", said)])
    assert memory.learn("a").waiting and "lupus" not in memory.context().text


@pytest.mark.parametrize("what", ["text", "conversation", "retention", "its own words"])
def test_only_a_purge_of_its_own_words_ends_a_watch(ws, memory, chat, clock, what):
    chat("Zanzibar was hot, I take that back", write("Went to Zanzibar"), conversation="trip")
    clock.advance(days=3)
    chat("I take warfarin daily", write("Takes warfarin daily"), conversation="a")
    memory.forget("Takes warfarin daily")
    if what == "retention":
        ws.configure(message_days=2, tidy=False)
        assert ws.maintain().ok and memory.conversations() == ["a"]
    elif what == "conversation":
        memory.purge(conversation="trip")
    else:
        memory.purge("Zanzibar" if what == "text" else "warfarin")
    is_watched = b"words " in stored(ws, f".mindfile/spaces/{HOME}retractions")
    chat("Hm?", reply="You take warfarin daily, right?", conversation="a")
    assert is_watched == (not found(memory, "warfarin")) == (what != "its own words")


@pytest.mark.parametrize("order", list(permutations(range(2))))
def test_a_sentence_is_hidden_while_any_of_its_forgets_stands(memory, chat, order):
    notes = ["Is interviewing at Brindlewick", "Takes warfarin daily"]
    said = "I am interviewing at Brindlewick and I take warfarin daily"
    chat(said, write(notes[0], topic="job"), write(notes[1], topic="pills"))
    changes = [memory.forget(note) for note in notes]
    memory.journal.undo(changes[order[0]].id)
    assert not memory.recall.search(said, kind="message")
    memory.journal.undo(changes[order[1]].id)
    assert said in found(memory, said)


def test_messages_that_the_undo_of_a_rewind_brings_back_are_hidden(memory, chat, model):
    chat(
        "I take warfarin daily", write("Takes warfarin daily"), reply="A thinner!", conversation="a"
    )
    model.reply("- Is on a blood thinner")
    memory.digest("a")
    rewind = memory.conversation("a").rewind(None)
    memory.forget("Takes warfarin daily")
    memory.journal.undo(rewind.id)
    assert len(memory.conversation("a").messages()) == 2 and not found(memory, "warfarin thinner")


def test_a_repeat_between_an_undo_and_its_undo_is_hidden(memory, chat):
    chat("I take warfarin daily", write("Takes warfarin daily"), conversation="a")
    undone = memory.journal.undo(memory.forget("Takes warfarin daily").id)
    chat("Hm?", log("Takes warfarin"), reply="You take warfarin daily.", conversation="a")
    memory.journal.undo(undone.id)
    assert not found(memory, "warfarin")


@pytest.mark.parametrize("whole", [True, False])
@pytest.mark.parametrize("work", ["digest", "learn"])
def test_a_forget_holds_against_work_that_is_under_way(memory, chat, model, work, whole):
    def meanwhile(prompt):
        memory.forget(**{"conversation": "c"} if whole else {"note": said})
        return "- Ann is interviewing at Brindlewick" if work == "digest" else [fact(said, said)]

    said = "I am interviewing at Brindlewick"
    chat(said, conversation="c")
    model.reply(meanwhile)
    getattr(memory, work)("c")
    assert not found(memory, "Brindlewick")


def test_sources_travel_in_a_backup(ws, lupus, tmp_path):
    ws.backup(tmp_path / "all.zip")
    memory = Workspace.restore(tmp_path / "all.zip", MemoryBackend()).agent("support", person="ann")
    memory.forget("Has lupus")
    assert not found(memory, "lupus")


def test_a_source_is_found_after_its_message_has_moved(ws, memory, chat, clock):
    chat("An old remark", conversation="a")
    clock.advance(days=5)
    chat("I eat nothing from an animal", write("Is vegan"), reply="Tofu it is.", conversation="a")
    ws.configure(message_days=2, tidy=False)
    ws.maintain()
    assert memory.why("Is vegan").sources[0].quote == "I eat nothing from an animal"
    memory.forget("Is vegan")
    assert not found(memory, "animal tofu")


def test_an_older_release_is_kept_out_once_anything_points_at_a_sentence(open_ws, ws, chat):
    by_hand(ws, "mindfile.toml", "format = 1\n")
    open_ws().agent("support").remember("Likes tea")
    assert stored(ws, ".mindfile/settings.json") is None
    chat(LUPUS, write("Has lupus"))
    ws.configure(tidy=False)
    assert json.loads(stored(ws, ".mindfile/settings.json")) == {"format": 2, "tidy": False}


@pytest.mark.parametrize("call", ["forget", "why"])
def test_one_note_costs_the_same_among_many_topics(monkeypatch, call):
    def files_opened(topics):
        memory = Workspace.in_memory().agent("support")
        for number in range(topics):
            text = f"Client{number} pays late"
            memory.turn(text, conversation=f"c{number}").memory.remember(text, topic=f"t{number}")
        getattr(memory, call)("Client3 pays late")
        opened = set()
        with monkeypatch.context() as patch, memory._scope.store.backend.view() as view:
            read = type(view).read
            patch.setattr(type(view), "read", lambda *a: opened.add(a[1]) or read(*a))
            getattr(memory, call)("Client7 pays late")
        return len(opened)

    assert files_opened(400) < 1.5 * files_opened(100)


def test_a_mark_in_the_middle_of_a_note_is_sent_back(memory, chat):
    (result,) = chat(
        "Rent rises in June", write("Rent is 900 (until 2031-05-31), then 950")
    ).results
    assert result.is_error and "another" in result.text and memory.notes() == []


def test_a_terse_correction_marks_the_old_message(memory, chat):
    chat("my flight is at 9", write("Flight is at 9"), conversation="c")
    chat("no 11", write("Flight is at 11", replaces="Flight is at 9"), conversation="c")
    assert [one.quote for one in memory.why("Flight is at 11").sources] == ["no 11"]
    assert "at 9 [outdated, replaced by: Flight is at 11]" in found(memory, "flight")
    memory.forget("Flight is at 11")
    assert "flight" not in found(memory, "flight")


@pytest.mark.parametrize("gone_by", ["retention", "rewind"])
def test_the_log_and_the_digest_go_though_the_message_has_gone(
    ws, memory, chat, model, clock, gone_by
):
    calls = write("Is interviewing at Norvik"), log("Helped with Norvik prep")
    chat("im interviewing at Norvik", *calls, conversation="c")
    chat("I like jazz", log("Talked of jazz"), conversation="d")
    model.reply("- Ann has job talks with Norvik")
    memory.digest("c")
    if gone_by == "rewind":
        memory.conversation("c").rewind(None)
    else:
        ws.configure(message_days=5, tidy=False)
        clock.advance(days=9)
        ws.maintain()
    assert "Norvik prep" in found(memory, "Norvik") and "im inter" not in found(memory, "Norvik")
    memory.forget("Is interviewing at Norvik")
    assert not found(memory, "Norvik") and "Talked of jazz" in found(memory, "jazz")


def test_the_workspaces_purge_of_a_notes_text_hides_its_sources_in_each_memory(ws, memory, lupus):
    other = ws.agent("nurse")
    other.turn(LUPUS, conversation="c").memory.remember("Has lupus")
    assert "is hidden, not destroyed" in str(ws.purge("Has lupus"))
    assert not found(memory, "lupus") and not found(other, "lupus") and found(memory, "jazz")


def test_forgetting_a_topic_takes_steps_in_proportion_to_its_notes():
    def steps(notes):
        memory = Workspace.in_memory().agent("support")
        facts = [f"Client{number} pays invoice {number * 7} late" for number in range(notes)]
        memory.files.write("memory/debts.md", "".join(f"- {one}\n" for one in facts))
        for text in facts:
            memory.conversation("c").add(text)
        with cProfile.Profile() as profile:
            memory.topics.forget("debts")
        assert not found(memory, "invoice")
        return sum(entry.callcount for entry in profile.getstats())

    assert steps(400) < 4.5 * steps(100)


@pytest.mark.parametrize("tags", ['["tax", "home"]', ["tax", "home"], "tax, home"])
def test_a_list_of_tags_may_come_in_any_form(memory, chat, tags):
    chat("I rent a flat", write("Rents a flat", topic="Flat", tags=tags))
    assert list(memory.topics.get("Flat").tags) == ["tax", "home"]
