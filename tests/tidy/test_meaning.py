"""Ways to change what notes say while every number and name stays."""

import pytest

from mindfile import Archive, Merge, Move, Reword, policies
from mindfile.policies import try_out


def rewritten(notes, text):
    def policy(view):
        return [Merge(view.notes, text) if view.notes[1:] else Reword(view.notes[0], text)]

    return try_out(policy, "".join(f"- {one}\n" for one in notes.split(" // ")), today="2030-01-01")


@pytest.mark.parametrize(
    ("notes", "text"),
    [
        ("Ann really owes Bob 50 euros", "Bob owes Ann 50 euros"),
        ("Ann is on floor 2 // Bob is on floor 5", "Ann is on floor 5, Bob on floor 2"),
        ("The rent is 950 and the deposit is 1900", "Rent 1900, deposit 950"),
        ("She bought 3 cats and also 2 dogs", "She bought 2 cats, 3 dogs"),
        ("The tank really holds 40 gallons", "Tank holds 40 litres"),
        ("The tank really holds 40 gallons", "Tank holds 40"),
        ("Take 2 tablets of it daily", "Take 2 boxes daily"),
        ("The budget is 5 million yen", "Budget: 5 million"),
        ("Deploy to the host called kestrel with kubectl", "Deploy with kubectl"),
        ("The staging database is prod-db for now", "Staging database is set"),
        ("her github handle is annsmith", "has a github handle"),
        ("Ann does not eat meat and does not eat fish", "Ann does not eat meat, eats fish"),
        ("Ann does not eat meat, she eats fish", "Ann eats meat, does not eat fish"),
        (
            "Ann does not drink coffee // Bob does not drink tea",
            "Ann does not drink coffee, Bob drinks tea",
        ),
        ("Ann never drives // Bob drives", "Ann drives, Bob never drives"),
        ("Never send mail without asking", "Send mail without asking"),
        ("Ann is allergic to peanuts and shellfish", "Ann is allergic to peanuts"),
        ("Call her only before 9 am please", "Call her after 9 am"),
        ("Order at least 5 boxes", "Order at most 5 boxes"),
        ("Ann no longer works at Acme", "Ann works at Acme"),
        ("Ann is unable to work on Friday", "Ann is able to work Friday"),
        ("Ann really dislikes phone calls", "Ann likes phone calls"),
        ("Ann stopped smoking cigars", "Ann smokes cigars"),
        ("Анна не ест мясо совсем", "Анна ест мясо"),
        ("田中さんは肉を食べません", "田中さんは肉を食べます"),
        ("张三欠李四钱。。", "李四欠张三钱"),
        ("他 不 吃 肉, 吃 鱼", "他吃肉,不吃鱼"),
        ("Sie hat wirklich drei Kinder", "Sie hat Kinder"),
        ("The price is ٥٠ in all", "Price is set"),
        ("Use ½ of the cup", "Use the cup"),
        ("It is really -5 outside", "It is 5 outside"),
        ("The meeting is on 3 May at noon", "Meeting on 3 at noon"),
        ("May is the one to call", "Call the one"),
        ("Will handles the billing", "Handles billing"),
        ("the meeting is on 3 may", "meeting is on 3"),
        ("Status of the build is ❌", "Build ✅"),
        ("x != 5 is what is required", "x = 5 required"),
        ("age must be > 18 for it", "age must be < 18"),
        ('The user\'s password hint is "blue whale"', "Has a password hint"),
        ("Acme really prefers email", "Acme, Birch: email"),
        ("~~Ann works at Acme~~ is old", "Ann works at Acme"),
        ("See the [guide](docs/guide) now", "See the guide"),
        ("The room is number 5 of 12", "Room 12 of 5"),
        ("allergic to peanuts // allergic to shellfish", "allergic to peanuts"),
        ("他吃肉。。。", "他不吃肉"),
        ("She really has some kids", "Has three kids"),
    ],
)
def test_a_wording_that_distorts_a_fact_is_rejected(notes, text):
    (rejected,) = rewritten(notes, text).rejected
    assert rejected.reason.startswith(("it drops", "it adds", "it swaps", "it turns"))


@pytest.mark.parametrize(
    ("notes", "text"),
    [
        ("Ann prefers email // Ann prefers short messages", "Ann prefers short emails"),
        (
            "Acme prefers email // Acme's contact is Dana Ruiz",
            "Acme (contact: Dana Ruiz) prefers email",
        ),
        ("Likes tea // Enjoys drinking tea", "Likes tea"),
        ("Lives in Berlin // Works at Acme", "Lives in Berlin and works at Acme"),
        ("Lives in Berlin // Resides in Berlin", "Lives in Berlin"),
        ("Currently working on the migration to Postgres 16", "Migrating to Postgres 16"),
        ("Mentioned that she is vegetarian", "Is vegetarian"),
        ("Remember that the standup takes place at 9:30 am", "Standup at 9:30 am"),
        ("Ann does not like phone calls at all", "Ann doesn't like calls"),
        ("The invoice is due in a total of 30 days", "Invoice due in 30 days"),
        ("The meeting is at 3 PM on Friday", "Meeting Friday 3pm"),
        ("Payment terms are 30 days from invoice", "30-day payment terms"),
        (
            "Flight BA117 on 2030-03-04 // Seat 12A on flight BA117",
            "Flight BA117 on 2030-03-04, seat 12A",
        ),
        ("Ann has 2 cats // Ann has a dog named Rex", "Ann has 2 cats and a dog, Rex"),
        ("Use tabs and/or spaces, e.g. in makefiles", "Tabs or spaces in makefiles"),
        ("Is an easy-to-reach person by email", "Easy to reach by email"),
        ("It is important to never deploy on Fridays", "Never deploy on Fridays"),
        (
            "Dana's phone is +1 555 0100 // Dana's email is dana@acme.test",
            "Dana: dana@acme.test, +1 555 0100",
        ),
        ("Ann is on floor 2 // Bob is on floor 5", "Bob is on floor 5; Ann is on floor 2"),
        (
            "Der Kunde möchte wirklich gerne per E-Mail kontaktiert werden",
            "Kunde möchte per E-Mail kontaktiert werden",
        ),
        ("The project deadline has been set for March 3, 2031", "Project deadline: March 3, 2031"),
        ("The user is not a fan of long meetings", "Does not like long meetings"),
        ("Allergic to peanuts // Allergic to shellfish", "Allergic to peanuts and shellfish"),
        ("Does not eat meat // Does not eat fish", "Does not eat meat or fish"),
        (
            "On 2030-03-04 the user signed the contract with Acme",
            "Signed Acme contract on 2030-03-04",
        ),
        (
            "The office is located at 12 Main Street, Springfield",
            "Office: 12 Main Street, Springfield",
        ),
        ("The API server is listening on port 8080 at the moment", "API server port: 8080"),
        ("Acme prefers email // Acme wants to be contacted by email", "Acme prefers email"),
        ("Acme prefers email over phone // Acme prefers email", "Acme prefers email over phone"),
        ("Ann's birthday is 12 March // Ann likes lilies", "Ann (birthday 12 March) likes lilies"),
        ("Call Bob on 555-0100 // Bob is the plumber", "Plumber Bob: 555-0100"),
        ("Rent is $950 a month // Rent is due on the 1st", "Rent: $950 a month, due on the 1st"),
        ("Sam uses Python 3.12 // Sam uses Postgres 16", "Sam uses Python 3.12 and Postgres 16"),
        ("Sam uses Python 3.12 // Sam uses Postgres 16", "Sam uses Postgres 16 and Python 3.12"),
        (
            "Dana works at Acme // Dana lives in Lisbon // Dana has 2 kids",
            "Dana, 2 kids, lives in Lisbon, works at Acme",
        ),
        ("Maria manages Acme // Acme is based in Oslo", "Maria manages Oslo-based Acme"),
        ("Ann does not drink alcohol // Ann drinks tea", "Ann drinks tea, not alcohol"),
        ("Ann does not drink alcohol // Ann likes tea", "Ann likes tea and does not drink alcohol"),
        (
            "Never deploy on Fridays // Deploys need 2 approvals",
            "Deploys need 2 approvals; never on Fridays",
        ),
        (
            "No meetings before 10 am // No meetings on Friday",
            "No meetings before 10 am or on Friday",
        ),
        (
            "Bob is not available on Mondays // Bob works from home",
            "Bob works from home, not available Mondays",
        ),
        (
            "Does not eat meat // Does not eat fish // Does not eat eggs",
            "Does not eat meat, fish or eggs",
        ),
        (
            "It should be noted that the wifi password is written on the fridge",
            "Wifi password: on the fridge",
        ),
        (
            "The weekly team sync happens every Tuesday at 10:00 in room B12",
            "Weekly sync: Tuesday 10:00, room B12",
        ),
        ("Standup usually lasts about 15 minutes", "Standup: about 15 min"),
        (
            "The order 4411 was shipped to 5 Elm Road on 2030-02-01",
            "Order 4411 shipped 2030-02-01 to 5 Elm Road",
        ),
        ("Invoice 17 still remains unpaid by Birch Ltd", "Birch Ltd: invoice 17 unpaid"),
        (
            "The database is hosted on db-1.internal at port 5432",
            "Database: db-1.internal, port 5432",
        ),
        ("The user prefers short, concise answers, generally speaking", "Prefers concise answers"),
        ("She's a long-time customer who pays on time", "Long-time customer, pays on time"),
        ("Ann's manager is Bob Stone, who sits in Leeds", "Ann's manager: Bob Stone (Leeds)"),
        ("Bob Stone is the manager of Ann these days", "Ann's manager: Bob Stone"),
        ("Our refund window is 30 days, starting from delivery", "Refunds: 30 days from delivery"),
        (
            "Due to the fact that it rains, the gate code 4471 changes weekly",
            "Gate code 4471 changes weekly",
        ),
        (
            "Send the report to ann@acme.test by no later than 5pm on Friday",
            "Report to ann@acme.test no later than Friday 5pm",
        ),
        ("Meeting with Ann and Bob is on Friday", "Friday: meeting with Bob and Ann"),
        ("Ann likes tea // Bob likes tea", "Ann and Bob like tea"),
        ("Acme pays in 30 days // Birch pays in 60 days", "Acme pays in 30 days, Birch in 60 days"),
        ("Shop opens at 9:00 // Shop closes at 17:00", "Shop open 9:00-17:00"),
        (
            "Desk 4 (until 2031-01-04) // Locker 9 (until 2031-01-04)",
            "Desk 4, locker 9 (until 2031-01-04)",
        ),
        ("Анна очень любит зелёный чай", "Анна любит зелёный чай"),
        ("Invoice number 4411 must be paid by 2030-03-04", "Pay invoice 4411 by 2030-03-04"),
        ("The flat on floor 2 belongs to Ann", "Ann's flat: floor 2"),
        ("Acme prefers to be contacted by e-mail", "Acme prefers email"),
    ],
)
def test_a_sound_wording_passes(notes, text):
    assert rewritten(notes, text).texts == {"MEMORY.md": f"- {text}\n"}


@pytest.mark.parametrize(
    "briefing",
    [
        "- speaks a little French\n- speaks little French\n",
        "- Ann pagó a Bob\n- Ann pagó Bob\n",
        "- the branch is Main\n- the branch is main\n",
        "- invite Ann, Marie and Bob\n- invite Ann Marie and Bob\n",
        "- x\n  - y\n  - z\n- x\n  - y\n    - z\n",
        "Acme:\n- prefers email\n\nBirch:\n- prefers email\n",
        "**Acme**\n- prefers email\n\n**Birch**\n- prefers email\n",
        "Refunds?\n\nYes\n\nReturns?\n\nYes\n",
    ],
)
def test_the_same_words_that_say_another_thing_are_no_duplicates(briefing):
    plan = try_out(policies.duplicates, briefing)
    assert not plan.operations and not plan.rejected


def test_a_merge_keeps_the_name_that_a_topic_or_a_lead_in_gave_a_note():
    def merge(view):
        return [Merge([note for note in view.notes if note.text == "email"], "email")]

    plan = try_out(merge, "", topics={"acme": "- email\n", "birch": "- email\n"})
    assert "'birch'" in plan.rejected[0].reason
    assert "'Birch'" in try_out(merge, "Acme:\n- email\n\nBirch:\n- email\n").rejected[0].reason
    assert not try_out(merge, "- email\n", topics={"acme": "- email\n"}).rejected


def merged_across(topics, text="Prefers email"):
    """Merge the one note of each topic into that of `birch`, or else of the first topic."""

    def merge(view):
        return [Merge(sorted(view.notes, key=lambda note: "birch" not in note.path), text)]

    return try_out(merge, "", topics=topics)


@pytest.mark.parametrize(
    "topic", ["acme", "notes on acme", "notesmith", "notes 2029", "overflow valves", "mail", "ref"]
)
def test_a_merge_takes_no_note_out_of_a_named_topic(topic):
    plan = merged_across({"birch": "- Prefers email\n", topic: "- Prefers email\n"})
    assert "drops that name" in plan.rejected[0].reason


@pytest.mark.parametrize("topic", ["notes", "notes 2", "overflow", "overflow-2"])
def test_a_topic_for_leftovers_names_nothing_unless_it_has_a_title(topic):
    note = "- Prefers email\n"
    assert not merged_across({"birch": note, topic: "# Notes\n" + note}).rejected
    assert "'Acme'" in merged_across({"birch": note, topic: "# Acme\n" + note}).rejected[0].reason
    assert "'zeta'" in merged_across({topic: note, "zeta": note}).rejected[0].reason


@pytest.mark.parametrize(
    ("heading", "note", "is_named"),
    [
        ("Ann", "Ann's day is Monday", True),
        ("Ann", "Likes planning", False),
        ("Room 1", "Room 12 is cold", False),
        ("北京", "住在北京的东边", True),
        ("\N{FIRE}", "Call back", False),
    ],
)
def test_a_merged_note_names_its_heading_only_by_whole_words(heading, note, is_named):
    plan = merged_across({"birch": f"## Birch\n- {note}\n## {heading}\n- {note}\n"}, note)
    assert bool(plan.rejected) != is_named


def test_rewording_short_notes_to_their_empty_part_is_held():
    briefing = "".join(f"- likes {what}\n" for what in ("tea", "jam", "ham", "cod", "rye"))
    assert try_out(lambda view: [Reword(note, "likes") for note in view.notes], briefing).held


def test_no_policy_parts_a_list_from_its_lead_in():
    briefing = "Never do these:\n- deploy at night\n- skip review\n"
    for policy in (lambda v: [Archive(v.notes[0], "x")], lambda v: [Move(v.notes[1], "ops")]):
        assert "leads in" in try_out(policy, briefing).rejected[0].reason
    assert not try_out(lambda v: [Move(note, "ops") for note in v.notes], briefing).rejected
    assert not try_out(lambda v: [Archive(v.notes[1], "allowed now")], briefing).rejected


@pytest.mark.parametrize(
    "run",
    [
        "Never do these:\n\n" + "".join(f"- deploy {n}\n" for n in range(15)),
        "## Steps\n\n" + "".join(f"{n}. restart\n" for n in range(1, 16)),
    ],
)
def test_the_budget_policy_keeps_a_list_with_its_lead_in_and_steps_together(run):
    for loose in (2, 14):
        briefing = "".join(f"- fact {n}\n" for n in range(loose)) + "\n" + run
        plan = try_out(policies.fit_budget, briefing, settings={"max_lines": 18})
        assert not plan.after.over and not plan.rejected
        assert sum(run in text for text in plan.texts.values()) == 1


def test_a_moved_note_and_a_pointer_do_not_join_the_list_of_a_lead_in():
    never = "Never do these:\n- skip review (pinned)\n"
    plan = try_out(
        lambda view: [Move(view.notes[0], "ops", pointer=True)],
        f"- deploy at night\n\n{never}",
        topics={"ops": never},
    )
    assert [text.endswith(never) for text in plan.texts.values()] == [True, True]


def test_sections_divided_by_rules_are_brought_inside_the_budget(memory):
    memory.files.write("MEMORY.md", "".join(f"## S{n}\n\n- x{n}\n\n---\n\n" for n in range(150)))
    assert not memory.tidy.run().after.over
    assert memory.tidy.run().status == "unchanged"


def test_a_heading_that_a_move_empties_goes_though_a_deeper_one_stands_before_it():
    briefing = "### Early\n\n- tea\n\n## Boat\n\n- oars\n"
    plan = try_out(lambda view: [Move(view.notes[1], "boat", pointer=True)], briefing)
    assert "## Boat" not in plan.texts["MEMORY.md"] and "### Early" in plan.texts["MEMORY.md"]


def test_text_from_outside_cannot_pin_trusted_notes_out_of_the_briefing(open_ws):
    memory = open_ws(settings={"max_lines": 10}).agent("support")
    memory.remember("Never share keys")
    turn = memory.turn("x", conversation="c", outside=True)
    for number in range(12):
        turn.tools.call("memory_write", {"text": f"junk {number} (pinned)"})
    assert memory.tidy.run().status == "applied"
    assert "Never share keys" in memory.context().text


def test_an_operation_and_its_rejection_print_as_words():
    (rejected,) = rewritten("rent is 950", "rent").rejected
    said = 'Reword "rent is 950" in MEMORY.md as "rent" (reworded)'
    assert str(rejected) == f"{said} rejected: it drops '950'"
    assert str(Merge(["a1", "b2"], "x\ny")) == 'Merge a1 + b2 as "x y" (merged)'
