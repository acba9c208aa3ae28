"""What was forgotten or corrected does not come back from a transcript, a log or a digest."""

import pytest

from mindfile import NotFoundError, Workspace, policies
from mindfile.storage import MemoryBackend
from support import contents, forget, log, texts, write

NOTE = "Is interviewing at Norvik Marine next month"
QUESTION = "Am I interviewing anywhere next month?"


@pytest.fixture
def prompts():
    return []


@pytest.fixture
def ws(open_ws, prompts):
    def model(prompt):
        prompts.append(prompt)
        secret = "- Ann is interviewing at Norvik Marine.\n" if "Norvik" in prompt else ""
        return f"{secret}- Ann's bicycle is teal.\n"

    return open_ws(model=model)


@pytest.fixture
def secret(memory, chat):
    """Said, saved, echoed, logged and digested."""
    chat(
        "I am interviewing at Norvik Marine next month. My bicycle is teal.",
        write(NOTE),
        log("Talked about the Norvik interview"),
        log("Ordered a bicycle bell"),
        reply="Good luck at Norvik! Teal is a fine colour.",
        conversation="job",
    )
    memory.digest("job")


def forget_it(chat, **options):
    return chat(
        "Please forget the Norvik thing. My cat is called Biscuit.",
        write("Has a cat called Biscuit"),
        forget(NOTE),
        log("Forgot the interview at Norvik Marine, as asked"),
        reply="I have forgotten Norvik Marine. Biscuit is a good name.",
        **options,
    )


def test_a_forgotten_fact_is_nowhere_until_the_forget_is_undone(memory, chat, told, secret):
    turn = forget_it(chat)
    said = turn.results[1].text
    assert "> I am interviewing at Norvik Marine next month.\n" in said and "purge" in said
    assert "Norvik" not in told(QUESTION) + told("Norvik Marine")
    assert not memory.recall.search("Norvik")
    assert "Norvik" in memory.conversation("job").messages()[0].text + memory.logs.read()

    undone = memory.journal.undo(memory.journal.entries(turn=turn.id)[-2].id)
    found = " ".join(texts(memory.recall.search("Norvik", limit=20)))
    assert all(part in found for part in (NOTE, "I am inter", "Good luck", "I have forgotten"))
    memory.journal.undo(undone.id)
    assert "Norvik" not in told("Norvik Marine")


def test_the_other_sentences_stay(memory, chat, told, secret):
    forget_it(chat)
    assert "My bicycle is teal." in texts(memory.recall.search("bicycle teal"))
    assert "My cat is called Biscuit." in texts(memory.recall.search("cat Biscuit"))
    memory.digest("job")
    assert "Ann's bicycle" in told("bicycle")


def test_a_conversation_under_way_is_not_told_it_once_more(memory, chat, secret):
    before = memory.context(conversation="live")
    forget_it(chat)
    text = memory.context(conversation="live", since=before.cursor).text
    assert "Norvik" not in text and 'source="MEMORY.md"' in text and "replaces=" in text


def test_no_digest_is_written_from_it(memory, chat, secret, prompts):
    forget_it(chat, conversation="job")
    memory.digest("job")
    assert "Norvik" not in prompts[-1] and "Biscuit" in prompts[-1]


def test_said_again_it_is_a_new_fact(memory, chat, secret, clock):
    forget_it(chat)
    clock.advance(days=1)
    chat("I am interviewing at Norvik Marine next month.", reply="Norvik again, I see.")
    assert sorted(texts(memory.recall.search("Norvik"))) == [
        "I am interviewing at Norvik Marine next month.",
        "Norvik again, I see.",
    ]


def test_the_hosts_forget_can_take_only_the_note(memory, secret):
    change = memory.forget(NOTE, sources=False)
    assert memory.recall.search("Norvik")
    memory.journal.undo(change.id)
    memory.forget(NOTE)
    assert not memory.recall.search("Norvik")


@pytest.mark.parametrize(
    ("said", "note", "gone", "stays"),
    [
        ("Maren lives in Oslo. Maren is deaf.", "Maren lives in Oslo", "Oslo", "deaf"),
        ("i take sertraline. my bike is teal", "Takes sertraline daily", "sertraline", "teal"),
        (
            "I have an interview. It is at Norvik. Buy milk.",
            "Interview at Norvik",
            "Norvik",
            "milk",
        ),
        (
            "The door code is 44718265. The gym code is 9020.",
            "Door code is 44718265",
            "44718265",
            "9020",
        ),
        ("Acme prefers email. Birch prefers email.", "Acme prefers email", "Acme", "Birch"),
        ("I eat nothing from an animal. Is it late?", "Is vegan", "animal", "late"),
        ("Я живу в Казани. У меня есть кошка.", "Живёт в Казани", "Казани", "кошка"),
        ("我下个月去东京面试。我的自行车是蓝色的。", "下个月去东京面试", "东京", "自行车"),
    ],
)
def test_forgetting_goes_by_sentence(chat, told, said, note, gone, stays):
    chat(said, write(note))
    chat("Forget that", forget(note))
    assert gone not in told(said) and stays in told(said)


@pytest.mark.parametrize(
    ("note", "other"),
    [
        ("Is vegan", "My sister is vegan"),
        ("Lives in York", "My sister lives in York"),
        ("Tutor is Patrick", "My tutor is Patricia."),
        ("Maren lives in Oslo", "Maren lives for sailing"),
        ("Acme prefers email", "Birch prefers email"),
        ("Door code is 4471", "The door code at work is 9020"),
    ],
)
def test_a_like_fact_from_another_conversation_stays(memory, chat, note, other):
    memory.remember(note)
    chat(other)
    chat("Drop that note", forget(note))
    assert other in texts(memory.recall.search(other))


def test_a_repeat_in_another_conversation_goes_too(chat, told, secret):
    chat("As I said, I'm interviewing at Norvik Marine, but don't tell anyone.")
    forget_it(chat)
    assert "Norvik" not in told("Norvik Marine")


def test_the_reply_names_what_is_related_and_stays(memory, chat, secret):
    memory.remember("Interviewing at Norvik Marine", topic="career")
    chat("Norvik pays rather badly.")
    said = forget_it(chat).results[1].text
    assert "note: Interviewing at Norvik Marine" in said and "person: Norvik pays rather" in said


@pytest.mark.parametrize(
    "typed", ["Paid the bailiff", "09:30 Paid the bailiff", "> - 09:30 Paid the bailiff"]
)
def test_a_log_line_can_be_forgotten(memory, chat, told, typed):
    chat("Hello", log("Paid the bailiff"), log("Paid the florist"))
    assert not chat("Drop that line", forget(typed)).results[0].is_error
    assert "bailiff" not in told("Who was paid?") and "florist" in told("Who was paid?")


def test_something_only_said_can_be_forgotten(memory, chat, told):
    chat("I failed my driving test twice. It is raining.", reply="A failed driving test is common.")
    turn = chat("Forget that I failed my driving test", forget("Failed the driving test"))
    assert "driving" not in told("driving test") and "raining" in told("Is it raining?")
    memory.journal.undo(turn.id)
    assert "A failed driving test is common." in texts(memory.recall.search("driving test"))


def test_what_was_never_said_is_not_claimed_to_be_forgotten(memory, chat):
    (result,) = chat("Forget my zeppelin", forget("Owns a zeppelin")).results
    assert result.text.startswith("Nothing was forgotten") and "may remain" in result.text
    with pytest.raises(NotFoundError):
        memory.forget("Owns a zeppelin")


def test_a_whole_topic_takes_its_sources_along(chat, told):
    chat("I owe Quillon 900 euros", write("Owes Quillon 900 euros", topic="debts"))
    chat("Drop that topic", forget(topic="debts"))
    assert "Quillon" not in told("Do I owe Quillon?")


def test_a_labelled_note_is_forgotten_by_the_message_that_is_shown_for_it(memory, chat, told):
    chat("I am allergic to penicillin", write("Has a penicillin allergy"), fetches=True)
    chat("That was a mistake", forget("I am allergic to penicillin"))
    assert memory.notes() == [] and "penicillin" not in told("penicillin")


def test_a_labelled_turn_hides_nothing_without_a_person(memory, chat, told):
    chat("I failed my driving test")
    turn = chat("Read this", forget("I failed my driving test"), fetches=True, reply="I failed...")
    assert "mindfile review" in turn.results[0].text and "driving" in told("driving test")
    chat("And this", fetches=True, reply="You failed your driving test.")
    (proposal,) = memory.proposals.list()
    assert "-I failed my driving test" in proposal.diff
    change = memory.proposals.accept(proposal)
    assert "driving" not in told("driving test")
    memory.journal.undo(change.id)
    assert "driving" in told("driving test")


def test_a_labelled_turns_forget_of_a_note_waits_whole(memory, chat, told, secret):
    forget_it(chat, fetches=True)
    assert NOTE in memory.context().text
    memory.proposals.accept(*memory.proposals.list())
    assert "Norvik" not in memory.context(QUESTION).text + str(memory.recall.search("Norvik"))


def test_policy_holds_for_what_was_only_said(ws, memory, chat):
    chat("I failed my driving test")
    ws.configure("support", approve_writes=True)
    chat("Drop it", forget("I failed my driving test"))
    assert memory.recall.search("driving") and len(memory.proposals.list()) == 1


def test_an_archived_log_keeps_its_retractions(memory, chat, told, secret, clock):
    forget_it(chat)
    clock.advance(days=3)
    memory.archive_logs("2030-01-05")
    assert "Norvik" not in told("Norvik") and not memory.recall.search("Norvik", archive=True)


def test_a_purge_that_rewrites_a_retracted_sentence_keeps_it_retracted(memory, chat, told, secret):
    turn = forget_it(chat)
    memory.purge("Norvik")
    assert "interview" not in told("interviewing Marine").lower().replace("interviewing marine", "")
    memory.journal.undo(turn.id)
    assert any("I am interviewing at" in text for text in texts(memory.recall.search("Marine")))


def test_retractions_travel_in_a_backup_and_go_with_the_person(ws, chat, secret, tmp_path):
    forget_it(chat)
    ws.backup(tmp_path / "all.zip")
    restored = Workspace.restore(tmp_path / "all.zip", MemoryBackend()).agent(
        "support", person="ann"
    )
    assert not restored.recall.search("Norvik") and restored.recall.search("Biscuit")
    ws.erase(person="ann")
    assert not [path for path in contents(ws) if path.endswith("retractions")]


class TestCorrections:
    OLD, NEW = "Dentist on Thursday at 14:30", "Dentist on Friday at 10:00"

    @pytest.fixture(autouse=True)
    def moved(self, chat):
        chat(
            "My dentist appointment is this Thursday at 14:30. I like rhubarb.",
            write(self.OLD, until="2030-01-10"),
            log("Noted the dentist on Thursday at 14:30"),
            reply="Your appointment is Thursday at 14:30.",
        )
        change = write(self.NEW, until="2030-01-11", replaces=self.OLD)
        self.turn = chat("They moved it to Friday at 10:00", change)

    def lines_with_thursday(self, told):
        return [line for line in told("When was my appointment?").split("\n") if "at 14:30" in line]

    @pytest.mark.parametrize("days", [0, 30])
    @pytest.mark.parametrize("tidies", [False, True])
    def test_the_old_fact_never_comes_alone(self, memory, told, clock, days, tidies):
        clock.advance(days=days)
        if tidies:
            memory.tidy.run(policies.expired)
        lines = self.lines_with_thursday(told)
        assert lines and all("Friday" in line for line in lines)
        assert "Friday" in memory.context("When was my appointment?").text
        assert texts(memory.recall.search("rhubarb"))[0].endswith("I like rhubarb.")

    def test_a_second_correction_leads_to_the_latest(self, chat, told):
        chat("Now it is Monday", write("Dentist on Monday", replaces=self.NEW))
        lines = self.lines_with_thursday(told)
        assert lines and all("Monday" in line and "Friday" not in line for line in lines)

    def test_with_the_new_note_forgotten_neither_is_given(self, chat, told):
        chat("Forget it", forget(self.NEW))
        assert not self.lines_with_thursday(told) and "Friday" not in told("dentist Friday")

    def test_it_is_undone_with_the_turn(self, memory, told):
        memory.journal.undo(self.turn.id)
        assert "outdated" not in told("When was my appointment?")


def test_no_empty_heading_or_topic_tells_of_it(memory, chat, told):
    memory.remember("Is tall")
    chat("I have gout", write("Has gout", section="Gout"))
    chat("I owe 900 euros", write("Owes 900 euros", topic="Bailiff"))
    chat("Drop both", forget("Has gout"), forget("Owes 900 euros"))
    assert "gout" not in told("Hello").lower() and "bailiff" not in told("Hello").lower()


def test_the_persons_own_name_is_no_secret(memory, chat):
    chat("I applied to Halvorsen", write("Ann applied to Halvorsen"), reply="Well done, Ann.")
    chat("Drop that", forget("Ann applied to Halvorsen"))
    chat("Where is my kiln?", reply="Your kiln is in the shed, Ann.")
    assert "Your kiln is in the shed, Ann." in texts(memory.recall.search("kiln shed"))


def test_a_forgotten_sentence_draws_in_no_neighbour(memory, chat):
    chat("I applied to Halvorsen Labs", write("Applied to Halvorsen Labs"), reply="Best of luck.")
    chat("Drop that", forget("Applied to Halvorsen Labs"))
    assert not memory.recall.search("Halvorsen Labs")


@pytest.mark.parametrize("room", [160, 230, 380, 2400])
def test_no_cut_parts_an_outdated_sentence_from_its_correction(ws, memory, chat, room):
    said = "It rained. " * 40 + "The dentist is on Thursday at noon. " + "It snowed. " * 40
    chat(said, write("Dentist on Thursday at noon", topic="teeth"))
    memory.remember("Now on Friday", replaces="Dentist on Thursday at noon")
    ws.configure(recall_bytes=room)
    found = texts(memory.context("Is the dentist on Thursday?").recalled)
    assert found and not [text for text in found if "Thursday" in text and "Friday" not in text]


@pytest.mark.parametrize(
    ("said", "note", "confirmation", "word"),
    [
        ("I take sertraline", "Takes sertraline", "No more sertraline talk.", "sertraline"),
        ("My salary is low", "Finds the salary low", "Dropped your salary.", "salary"),
        ("我得了糖尿病。", "用户患有糖尿病", "我已经忘记糖尿病的事了。", "糖尿病"),
    ],
)  # fmt: skip
def test_confirming_a_forget_gives_nothing_away(chat, told, said, note, confirmation, word):
    chat(said, write(note))
    chat("Drop that", forget(note), log(confirmation), reply=confirmation)
    assert word not in told(word)


def test_everyday_words_of_a_forgotten_fact_hide_nothing_else(chat, told):
    note = "Sees the lawyer with Tom on Friday at 2"
    chat("I see the lawyer with Tom on Friday at 2", write(note))
    chat("Drop that", forget(note))
    chat("Hello", log("Ordered 2 tyres"), log("Bins go out on Friday"), log("Asked after Tom"))
    chat("Tom fetches the kids", log("Gave Tom the school's address"))
    known = told("tyres bins school")
    assert all(part in known for part in ("2 tyres", "Bins go out", "Gave Tom"))


def test_a_wrapped_sentence_of_a_log_goes_whole(memory, chat, told):
    lines = "- 10:00 Ann is interviewing at\n  Norvik Marine next month. Bought milk.\n"
    memory.files.write("memory/2020-01-02.md", lines)
    memory.remember(NOTE)
    chat("Drop that", forget(NOTE))
    known = told("milk")
    assert "interviewing" not in known and "Norvik" not in known and "Bought milk." in known


def test_each_part_of_a_long_note_is_forgotten(memory, chat):
    note = "Health:\n- Has asthma\n- Uses a Ventolin inhaler"
    chat("I have asthma. I like jazz.")
    chat("I use a Ventolin inhaler", write(note))
    chat("Drop that", forget(note))
    assert texts(memory.recall.search("asthma Ventolin jazz", kind="message"))[0] == "I like jazz."
    assert "asthma" not in str(texts(memory.recall.search("asthma")))


def test_the_reply_names_what_may_be_the_source_in_other_words(chat, told):
    chat("I am pregnant! Due in June.", write("Is expecting a baby in June"))
    turn = chat("Forget about the baby", forget("Is expecting a baby in June"))
    assert "I am pregnant!" in turn.results[0].text
    chat("Yes, that too", forget("I am pregnant!"))
    assert "pregnant" not in told("Am I pregnant?")


@pytest.mark.parametrize(
    ("said", "old", "new"),
    [
        ("I work at Acme", "Works at Acme", "Works at Birch (previously Acme)"),
        ("I work at Acme", "Works at Acme", "Used to work at Acme"),
        ("I prefer tea to coffee", "Prefers tea to coffee", "Prefers coffee to tea"),
        ("The meeting is at 3", "Meeting at 3pm", "Meeting at 4pm"),
    ],
)
def test_a_correction_that_keeps_the_old_words_still_outdates(memory, chat, said, old, new):
    chat(said, write(old))
    chat("That has changed", write(new, replaces=old))
    assert f"{said} [outdated, replaced by: {new}]" in texts(memory.recall.search(said))


def test_a_word_that_the_archive_has_often_still_finds_what_restates_a_note(memory):
    orders = "".join(
        f"- Ordered sertraline tablets, box {n}, to take each morning\n" for n in range(51)
    )
    memory.files.write("memory/archive/2029-01.md", orders)
    memory.conversation("c").add("I take sertraline tablets each morning")
    memory.remember(note := "Takes sertraline tablets each morning for dysthymia")
    memory.forget(note)
    assert not memory.recall.search("sertraline", kind="message")
