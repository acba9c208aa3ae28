"""What only a database can get wrong. The rest is in the conformance suite."""

import os
import signal
import subprocess
import sys
import threading
import time
import traceback
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, strategies as st

from mindfile import (
    BusyError,
    ConflictError,
    InvalidInputError,
    MindfileError,
    SettingsError,
    StorageError,
    Workspace,
    storage,
)
from mindfile.storage import Append, MemoryBackend, Put
from postgres_cluster import Relay


@pytest.fixture
def relay(postgres_cluster):
    with Relay(postgres_cluster) as relay:
        yield relay


@pytest.fixture
def connect(postgres_cluster, postgres_database, tmp_path):
    """Opens one more host on the test's database, directly or through a relay."""
    opened = []

    def connect(relay=None, **options):
        url = postgres_cluster.url(postgres_database, relay and relay.port)
        options = {"cache_dir": tmp_path / f"host-{len(opened)}", **options}
        opened.append(storage.PostgresBackend(url, **options))
        return opened[-1]

    yield connect
    for backend in opened:
        backend.close()


@pytest.fixture
def sql(postgres_cluster, postgres_database):
    return lambda statement: postgres_cluster.sql(statement, postgres_database)


@pytest.fixture
def session(postgres_cluster, postgres_database):
    import psycopg

    with psycopg.connect(postgres_cluster.url(postgres_database)) as connection:
        yield connection


def commit(backend, *steps, name="test"):
    with backend.lock([name]) as transaction:
        transaction.commit(steps)


def read(backend, path):
    with backend.view() as view:
        return view.read(path)


def wait_until(is_so):
    deadline = time.monotonic() + 30
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def run_python(program, *arguments):
    command = [sys.executable, "-W", "error", "-c", program, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


# Addresses and the schema


def test_workspaces_of_one_database_share_nothing(postgres_url):
    with (
        Workspace(postgres_url + "&workspace=acme") as acme,
        Workspace(postgres_url + "&workspace=o%27neil%26co") as other,
        Workspace(postgres_url + "&workspace=acme") as again,
    ):
        acme.agent("support").remember("Acme prefers email")
        assert "prefers email" in again.agent("support").context("Hello").text
        assert other.agents() == []
        assert acme.backend.cache_dir == again.backend.cache_dir != other.backend.cache_dir
        with acme.backend.lock(["test"]):
            commit(other.backend, Append("a", b"no wait"))
        assert read(acme.backend, "a") is None


@pytest.mark.parametrize(
    "options",
    ["workspace=", "workspace=a%20b", "lock_timeout=soon", "max_connections=1", "cache_dir="],
)
def test_a_bad_option_is_named(postgres_url, options):
    with pytest.raises(InvalidInputError, match=options.partition("=")[0]):
        Workspace(f"{postgres_url}&{options}")


@pytest.mark.parametrize(
    "address",
    [
        "tester:SECRET1@{here}/postgres",
        "tester:{password}@{here}/missing",
        "tester@{here}/postgres?password=SECRET1",
        "tester@{here}/postgres?password=SECRET1&SECRET2",
        "tester@{here}/postgres?password=SECRET1&SECRET2=x",
        "tester:SECRET1@SECRET2@{here}/postgres",
        "tester:SECRET1/SECRET2@{here}/postgres",
        "tester:SECRET1?SECRET2#@{here}/postgres",
        "tester:SECRET1%zzSECRET2@{here}/postgres",
        "tester:SECRET1%ffSECRET2@{here}/postgres",
        "tester:SECRET1%00SECRET2@{here}/postgres",
        "tester:SECRET1\udc80@{here}/postgres",
        "tester:SECRET1 SECRET2@{here}/postgres",
        "tester:SECRET1@{here}/postgres?sslmode=nonsense",
        "tester:SECRET1@{here}/postgres?connect_timeout=soon",
        "127.0.0.1:SECRET1/postgres",
    ],
)
def test_no_error_holds_the_password(postgres_cluster, address, caplog):
    here, password = f"127.0.0.1:{postgres_cluster.port}", postgres_cluster.password
    with pytest.raises(MindfileError) as caught:
        Workspace("postgresql://" + address.format(here=here, password=password))
    said, error = "".join(traceback.format_exception(caught.value)) + caplog.text, caught.value
    while error:
        assert isinstance(error, MindfileError)  # psycopg's errors hold the connection
        said, error = said + repr(error), error.__cause__ or error.__context__
    assert "SECRET" not in said and password not in said


def test_an_error_says_why_and_a_repr_says_where(postgres_cluster, postgres_url):
    with pytest.raises(StorageError, match="password authentication failed"):
        Workspace(postgres_url.replace(postgres_cluster.password, "wrong"))
    with Workspace(postgres_url + "&workspace=acme") as ws:
        assert "tester@127.0.0.1" in repr(ws) and "acme" in repr(ws)
        assert postgres_cluster.password not in repr(ws) + repr(vars(ws.backend))
    with pytest.raises(StorageError, match="closed"):
        read(ws.backend, "a")


def test_a_missing_extra_is_named():
    done = run_python(
        "import sys; sys.modules['psycopg'] = None\n"
        "from mindfile.storage import *\n"
        "import mindfile; mindfile.storage.PostgresBackend"
    )
    assert "StorageError" in done.stderr and "mindfile[postgres]" in done.stderr


def test_hosts_that_start_together_make_one_schema(connect, sql):
    with ThreadPoolExecutor(6) as threads:
        list(threads.map(lambda _: Workspace(connect()), range(6)))
    assert sql("SELECT name FROM mindfile.workspaces") == [("default",)]


def test_a_newer_schema_is_refused(connect, sql):
    connect()
    sql("UPDATE mindfile.version SET version = 99")
    with pytest.raises(SettingsError, match="version 99.*Upgrade"):
        connect()


def test_a_role_that_may_only_read_can(connect, sql, postgres_url, postgres_database):
    Workspace(connect()).agent("support").remember("Acme prefers email")
    role = f"reader_{postgres_database}"
    sql(f"CREATE ROLE {role} LOGIN PASSWORD 'readers-own'")
    sql(f"GRANT USAGE ON SCHEMA mindfile TO {role}")
    sql(f"GRANT SELECT ON ALL TABLES IN SCHEMA mindfile TO {role}")
    with Workspace(f"{postgres_url}&user={role}&password=readers-own") as ws:
        assert "prefers email" in ws.agent("support").context("Hello").text
        with pytest.raises(StorageError, match="permission denied"):
            ws.agent("support").remember("No")


def test_unusual_server_settings_change_nothing(connect, sql, postgres_database):
    for setting in (
        "default_transaction_isolation = serializable",
        "standard_conforming_strings = off",
        "bytea_output = escape",
        "search_path = ''",
        "client_encoding = LATIN1",
    ):
        sql(f"ALTER DATABASE {postgres_database} SET {setting}")

    def count(backend):
        for _ in range(15):
            with backend.lock(["test"]) as transaction:
                old = transaction.read("ไทย/n")
                transaction.commit([Put("ไทย/n", (old or b"") + b"\\\xff", old)])

    with ThreadPoolExecutor(2) as threads:
        list(threads.map(count, [connect(), connect()]))
    assert read(connect(), "ไทย/n") == b"\\\xff" * 30


def test_a_dropped_workspace_is_gone_and_takes_no_writes(connect, sql):
    doomed, kept = connect(workspace="doomed"), connect()
    for backend in (doomed, kept):
        commit(backend, Append("a", b"text"))
    assert read(doomed, "a") == b"text"
    assert sql("SELECT mindfile.drop_workspace('doomed')") == [(True,)]
    assert (read(doomed, "a"), read(kept, "a")) == (None, b"text")
    with pytest.raises(StorageError, match="dropped"):
        commit(doomed, Append("a", b"more"))
    assert sql("SELECT count(*) FROM mindfile.pieces") == [(1,)]


def test_the_cache_folder_is_private(postgres_cluster, postgres_database, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with Workspace(postgres_cluster.url(postgres_database)) as ws:
        folder = ws.backend.cache_dir
    assert folder.parent == tmp_path.resolve() / "mindfile"
    assert folder.stat().st_mode & 0o777 == 0o700


def test_with_no_cache_folder_recall_still_works(connect, tmp_path):
    (tmp_path / "file").touch()
    with Workspace(connect(cache_dir=tmp_path / "file")) as ws:
        assert ws.backend.cache_dir is None
        ws.agent("support").remember("Acme prefers email", topic="acme")
        assert "email" in ws.agent("support").recall.search("Acme")[0].text


# The change feed


def test_a_slow_transaction_is_not_skipped(connect, session, sql):
    reader, slow, quick = connect(), connect(), connect()
    commit(slow, Put("a", b"1", None), Put("gone", b"1", None), Put("z", b"1", None))
    assert (read(reader, "a"), read(reader, "gone")) == (b"1", b"1")
    session.execute("SELECT FROM mindfile.files WHERE name = 'z' FOR UPDATE")
    with ThreadPoolExecutor(1) as thread:
        steps = Put("a", b"2", b"1"), Put("gone", None, b"1"), Append("z", b"2")
        stuck = thread.submit(commit, slow, *steps)  # it has written the first two
        wait_until(lambda: sql("SELECT 1 FROM pg_locks WHERE NOT granted"))
        commit(quick, Append("later", b"1"), name="another")
        assert (read(reader, "later"), read(reader, "a")) == (b"1", b"1")
        session.rollback()
        stuck.result()
    assert [read(reader, path) for path in ("a", "gone", "z")] == [b"2", None, b"12"]


def test_a_host_far_behind_catches_up(connect):
    reader, writer = connect(), connect()
    commit(writer, Put("z/last", b"1", None))
    assert read(reader, "z/last") == b"1"
    commit(writer, *(Append(f"a/{n}", b"") for n in range(2500)), Put("z/last", b"2", b"1"))
    assert read(reader, "z/last") == b"2"


def test_scrub_leaves_no_name_and_hides_no_deletion(connect, sql):
    reader, writer = connect(), connect()
    commit(writer, Put("people/ann/a", b"secret", None))
    assert read(reader, "people/ann/a") == b"secret"
    sql("ANALYZE")
    commit(writer, Put("people/ann/a", None, b"secret"))
    writer.scrub(["people/ann"])
    assert read(reader, "people/ann/a") is None
    for table in ("mindfile.files", "mindfile.pieces", "mindfile.removals", "pg_stats"):
        rows = str(sql(f"SELECT t::text FROM {table} t"))
        assert b"secret".hex() not in rows and b"people/ann".hex() not in rows


def test_old_receipts_are_cleared(connect, sql):
    commit(connect(), Append("a", b""))
    sql("INSERT INTO mindfile.receipts VALUES (gen_random_uuid(), now() - interval '2 hours')")
    sql(f"SELECT mindfile.sign(1, '{'0' * 32}')")
    assert sql(
        "SELECT count(*), bool_and(at > now() - interval '1 hour') FROM mindfile.receipts"
    ) == [(2, True)]


def test_hosts_agree_with_a_backend_in_memory(connect):
    hosts, model = [connect(), connect()], MemoryBackend()
    paths = ["f", "d/f", "d/g", "d/e/f", "d/e", "d-/f", "d/.h/f", "f/f"]
    data = st.sampled_from([None, b"", b"x", b"ab" * 400, b"cde" * 12_000, b"fghij" * 15_000])
    move = st.tuples(st.integers(0, 1), st.sampled_from(paths), st.booleans(), data, st.booleans())

    def outcome(backend, step):
        try:
            commit(backend, step)
        except StorageError:
            return "clash"

    def state(backend):
        with backend.view() as view:
            folders = [sorted(view.children(folder)) for folder in ("", "d", "d/e", "f")]
            sizes = {path: found.size for path, found in view.list("").items()}
            return folders, sizes, [(view.read(p, 32_000, 900), view.read(p)) for p in paths]

    @given(st.lists(move, max_size=6))
    def check(moves):
        for host, path, appends, new, looks in moves:
            step = Append(path, new or b"") if appends else Put(path, new, read(model, path))
            assert outcome(hosts[host], step) == outcome(model, step)
            if looks:
                assert state(hosts[0]) == state(hosts[1]) == state(model)

    check()


def test_threads_of_one_host_always_read_their_own_writes(connect):
    backend = connect(max_connections=4)

    def work(name):
        for count in range(1, 25):
            commit(backend, Append(f"all/{name}", b"."), Append(f"{name}/{count}", b"."), name=name)
            backend.jot(f"audit/{name}", b".")
            with backend.view() as view:
                assert view.read(f"all/{name}") == view.read(f"audit/{name}") == b"." * count
                assert len(view.list(name)) == count

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(work, "abcdefgh"))


def test_threads_that_wait_for_one_space_leave_connections_for_others(connect):
    holder, backend = connect(), connect(max_connections=3)
    with ThreadPoolExecutor(8) as threads, holder.lock(["busy"]):
        waiting = [
            threads.submit(commit, backend, Append("a", b"."), name="busy") for _ in "123456"
        ]
        threads.submit(commit, backend, Append("b", b".")).result(30)
        assert not any(one.done() for one in waiting)
    assert read(backend, "a") == b"......"


def test_a_waiter_behind_another_thread_gives_up_after_one_timeout(connect):
    holder, backend = connect(), connect(lock_timeout=2)

    def seconds_until_refused():
        began = time.monotonic()
        with pytest.raises(BusyError):
            commit(backend, Append("a", b"."))
        return time.monotonic() - began

    with holder.lock(["test"]), ThreadPoolExecutor(2) as threads:
        first = threads.submit(seconds_until_refused)
        time.sleep(0.5)
        second = threads.submit(seconds_until_refused)
        assert 1.9 < first.result() < 3 and 1.9 < second.result() < 3


def test_a_statement_timeout_during_the_wait_for_a_lock(connect, monkeypatch):
    holder = connect()
    monkeypatch.setenv("PGOPTIONS", "-c statement_timeout=500")
    other = connect()
    with holder.lock(["busy"]), pytest.raises(BusyError, match="still holds busy"):
        commit(other, Append("a", b"1"), name="busy")
    commit(other, Append("a", b"2"), name="busy")
    assert read(other, "a") == b"2"


def test_more_names_than_the_server_has_locks_for(connect):
    backend, other = connect(), connect(lock_timeout=0.2)
    with backend.lock([f"people/{number}" for number in range(50_000)]) as transaction:
        with pytest.raises(BusyError, match="people/7"):
            commit(other, Append("a", b"2"), name="people/7")
        transaction.commit([Append("a", b"1")])
    assert read(other, "a") == b"1"


# Lost connections


@pytest.mark.parametrize("delivered", [True, False], ids=["answer lost", "request lost"])
@pytest.mark.parametrize("marker", [b"pg_advisory_xact_lock", b"mindfile.sign"])
def test_a_write_happens_once_wherever_the_connection_breaks(connect, relay, marker, delivered):
    backend = connect(relay)
    commit(backend, Append("log", b"1"), Put("a", b"1", None))
    relay.cut(marker, delivered=delivered)
    with backend.lock(["test"]) as transaction:
        backend.jot("audit", b"1")
        transaction.commit([Append("log", b"2"), Put("a", b"2", transaction.read("a"))])
    assert relay.has_cut
    assert [read(backend, path) for path in ("log", "a", "audit")] == [b"12", b"2", b"1"]


def test_a_writer_that_lost_its_locks_relies_on_nothing_stale(connect, relay):
    backend, other = connect(relay), connect()
    with backend.lock(["test"]) as transaction:
        assert transaction.read("log") is None
        relay.cut(
            b"mindfile.sign", delivered=False, then=lambda: commit(other, Append("log", b"1"))
        )
        with pytest.raises(ConflictError):
            transaction.commit([Append("log", b"1")])
    assert read(other, "log") == b"1"


@pytest.mark.parametrize("delivered", [True, False])
def test_a_note_is_saved_once_though_another_host_steps_in(connect, relay, delivered):
    here, there = (Workspace(backend).agent("support") for backend in (connect(relay), connect()))
    relay.cut(b"mindfile.sign", delivered=delivered, then=lambda: there.remember("Second"))
    here.remember("First")
    assert sorted(there.files.read("MEMORY.md").text.splitlines()) == ["- First", "- Second"]
    assert relay.has_cut and len(there.journal.entries()) == 2


def test_a_crash_of_the_server_is_sat_out(connect, postgres_cluster):
    memory, other = (Workspace(connect()).agent("support") for _ in range(2))
    memory.remember("Before")
    assert "Before" in other.context("Hello").text
    postgres_cluster.stop()
    later = threading.Timer(0.3, postgres_cluster.start)
    later.start()
    try:
        memory.remember("After")
    finally:
        later.join()
    assert other.files.read("MEMORY.md").text == "- Before\n- After\n"


def test_a_server_that_stays_away_is_an_error_until_it_is_back(connect, relay, postgres_cluster):
    backend = connect(relay, reconnect_timeout=0.2)
    commit(backend, Append("log", b"1"))
    relay.cut(b"mindfile.sign", delivered=True, then=postgres_cluster.stop)
    try:
        with pytest.raises(StorageError, match="whole or not at all"):
            commit(backend, Append("log", b"2"))
        with pytest.raises(StorageError, match="Cannot connect"):
            read(backend, "log")
    finally:
        postgres_cluster.start()
    assert read(backend, "log") == b"12"


def test_a_snapshot_never_goes_on_in_another_state(connect, relay):
    backend = connect(relay)
    commit(backend, Append("a", b"1"))
    with backend.snapshot() as snapshot:
        relay.cut(b"mindfile.entries", delivered=False)
        with pytest.raises(StorageError, match="Take a new one"):
            snapshot.read("a")


# Processes


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_has_its_own_connections_and_jots(connect):
    backend = connect(lock_timeout=0.2)
    backend.jot("audit", b"parent\n")
    with backend.lock(["test"]) as transaction:
        if (child := os.fork()) == 0:
            status = 1
            try:
                with pytest.raises(BusyError):
                    commit(backend, Append("log", b"never"))
                commit(backend, Append("log", b"child\n"), name="another")
                backend.close()
                status = 0
            finally:
                os._exit(status)
        assert os.waitpid(child, 0)[1] == 0
        transaction.commit([Append("log", b"parent\n")])
    assert (read(backend, "log"), read(backend, "audit")) == (b"child\nparent\n", b"parent\n")


def test_a_killed_holder_frees_its_lock_though_its_child_lives(connect, postgres_url):
    program = """
import os, sys
from mindfile.storage import PostgresBackend
with PostgresBackend(sys.argv[1]).lock(["test"]):
    if os.fork() == 0:
        print("holding", flush=True)
    sys.stdin.read()
    os._exit(0)
"""
    command, pipe = [sys.executable, "-c", program, postgres_url], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe) as holder:
        assert holder.stdout.readline() == b"holding\n"
        holder.send_signal(signal.SIGKILL)
        backend = connect(lock_timeout=20)
        commit(backend, Append("a", b"1"))
    assert read(backend, "a") == b"1"


def test_jots_arrive_by_themselves_and_at_exit(connect, postgres_url):
    backend, other = connect(), connect()
    backend.jot("audit", b"1")
    wait_until(lambda: read(other, "audit") == b"1")
    program = "import sys, mindfile; mindfile.Workspace(sys.argv[1]).backend.jot('audit', b'2')"
    done = run_python(program, postgres_url)
    assert (done.returncode, done.stderr, read(other, "audit")) == (0, "", b"12")


def test_jots_outlast_a_commit_that_fails(connect):
    backend, other = connect(), connect()
    backend.jot("audit", b"1")
    with pytest.raises(ConflictError):
        commit(backend, Put("a", b"new", b"stale"))
    backend.jot("audit", b"2")
    wait_until(lambda: read(other, "audit") == b"12")
    backend.close()
    assert read(other, "audit") == b"12"


# Costs, counted and not timed


def test_a_warm_turn_takes_five_round_trips(connect, relay):
    memory = Workspace(connect(relay)).agent("support", person="ann")
    neighbour = Workspace(connect()).agent("support", person="bob")
    memory.remember("Acme prefers email", topic="acme")
    trips = []
    for number in range(12):
        neighbour.remember(f"Note {number}")
        before = relay.trips
        with memory.turn("How do I reach Acme?", conversation=f"t-{number // 3}") as turn:
            assert "prefers email" in turn.context.text
            turn.reply("By email.")
        trips.append(relay.trips - before)
    # On a slow machine, the timer that sends jots may fire within a turn.
    assert sorted(trips[2:])[-2] <= 5, trips


def test_an_append_does_not_rewrite_a_long_file(connect, relay, sql):
    backend = connect(relay)
    data = os.urandom(9_000_000)
    commit(backend, Append("log", data))
    versions = "SELECT start, xmin::text FROM mindfile.pieces"
    before, traffic = set(sql(versions)), relay.bytes_up + relay.bytes_down
    for _ in range(50):
        commit(backend, Append("log", b"line\n"))
    assert relay.bytes_up + relay.bytes_down - traffic < 200_000
    assert before < set(sql(versions)) and len(sql(versions)) == len(before) + 1
    assert read(connect(), "log") == data + b"line\n" * 50


def test_reading_a_listing_takes_few_round_trips(connect, relay):
    files = {f"{n % 7}/{n}.md": b"note %d" % n for n in range(600)}
    commit(connect(), *(Put(f"home/{path}", data, None) for path, data in files.items()))
    with connect(relay).view() as view:
        before = relay.trips
        assert {path: view.read(f"home/{path}") for path in sorted(view.list("home"))} == files
        assert relay.trips - before < 20


def test_a_walk_over_many_people_takes_few_round_trips(connect, relay):
    expected = {f"p{n}/": {f"a{k}/" for k in range(60 if n == 99 else n % 3)} for n in range(600)}
    steps = [Append(f"people/{person}ABOUT.md", b"") for person in expected]
    steps += [Append(f"people/{p}agents/{a}x", b"") for p in expected for a in expected[p]]
    commit(connect(), *steps)
    with connect(relay).view() as view:
        before, people = relay.trips, sorted(view.children("people"))
        assert {p: set(view.children(f"people/{p}agents")) for p in people} == expected
        assert relay.trips - before < 20


@pytest.mark.parametrize(("kind", "megabytes"), [("snapshot", 16), ("view", 42)])
def test_memory_is_bounded_however_much_is_read(connect, kind, megabytes):
    writer, reader = connect(), connect()
    commit(writer, *(Append(f"{n}/file", bytes([n]) * 500_000) for n in range(130)))
    tracemalloc.start()
    try:
        with getattr(reader, kind)() as view:
            assert sum(len(view.read(path)) for path in view.list("")) == 65_000_000
        assert tracemalloc.get_traced_memory()[1] < megabytes * 1_000_000
    finally:
        tracemalloc.stop()
