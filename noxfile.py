"""`nox` runs the quick tests, the linters and the type check. `nox -l` lists the other sessions."""

import os
import shutil
from pathlib import Path

import nox

nox.options.sessions = ["tests", "lint", "types"]
nox.options.reuse_venv = "yes"
nox.options.error_on_missing_interpreters = False

PROJECT = nox.project.load_toml("pyproject.toml")
QUICK = "not slow and not other_backend"
# The agent frameworks take minutes to install and load, so `more_tests` has all that needs them.
FRAMEWORK_TESTS = [
    *("tests/integrations", "tests/test_docs.py"),
    *(f"tests/compatibility/test_{name}.py" for name in ("introspection", "public_api")),
]
# These need no extra, and no server.
CORE_TESTS = [f"tests/{name}" for name in ("text", "core", "cases", "tidy", "people", "kit")]
# The newest Python for which every dependency has a wheel. PyStemmer has none for 3.15, and its
# build from source downloads a library from the web.
NEWEST_PYTHON = "python=3.14"
CORE_TOOLS = ["hypothesis", "pytest", "pytest-xdist"]
WINDOWS_TESTS = [
    *("tests/core", "tests/cli", "tests/cases", "tests/storage/test_conformance.py"),
    *(f"tests/reliability/test_{name}.py" for name in ("contention", "editors", "names")),
]


def install(session: nox.Session, package: str, *groups: str) -> None:
    # Many tests start a new Python. Without cached bytecode, each would compile the library again.
    session.env["PYTHONDONTWRITEBYTECODE"] = ""
    session.install("-e", package, *nox.project.dependency_groups(PROJECT, *groups))


@nox.session
def tests(session: nox.Session) -> None:
    """The quick tests, on a folder. Arguments after -- go to pytest instead, with every extra."""
    install(session, ".[all]" if session.posargs else ".[semantic,postgres,encrypt,otel]", "test")
    quick = ["-n", "auto", "-m", QUICK, *(f"--ignore={path}" for path in FRAMEWORK_TESTS)]
    session.run("pytest", *(session.posargs or quick))


@nox.session
def more_tests(session: nox.Session) -> None:
    """All that `tests` leaves out: the frameworks, the slow tests and the other backends."""
    install(session, ".[all]", "test")
    session.run("pytest", "-n", "auto", "-m", QUICK, *FRAMEWORK_TESTS)
    session.run("pytest", "-n", "auto", "-m", f"not ({QUICK})")
    on_git = {"MINDFILE_TEST_BACKENDS": "git"}
    suites = ["tests/cases", "tests/core", "tests/reliability/test_model.py"]
    session.run("pytest", "-n", "auto", "-k", "git", *suites, env=on_git)


@nox.session(python=["3.11", "3.12", "3.13"])
def core(session: nox.Session) -> None:
    """The core's tests with no extra installed, on each Python that is present."""
    install(session, ".", "test")
    session.run(
        "pytest", "-n", "auto", *CORE_TESTS, env={"MINDFILE_TEST_BACKENDS": "folder,memory"}
    )


@nox.session
def lowest(session: nox.Session) -> None:
    """The core's quick tests, with the lowest version of each dependency that is allowed."""
    floors = [one.replace(">=", "==") for one in PROJECT["project"]["dependencies"]]
    session.install("-e", ".", *floors, *CORE_TOOLS)
    run_core_tests(session, "python")


@nox.session(venv_backend="none")
def newest(session: nox.Session) -> None:
    """The core's quick tests, on the newest Python, from conda-forge. It needs micromamba."""
    top = Path(session.create_tmp()).resolve() / "python"
    shutil.rmtree(top, ignore_errors=True)
    session.run(
        "micromamba", "create", "-qy", "-p", str(top), "-c", "conda-forge", NEWEST_PYTHON, "pip"
    )
    python = str(top / "bin/python")
    session.run(python, "--version")
    session.run(python, "-m", "pip", "install", "-q", "-e", ".", *CORE_TOOLS)
    run_core_tests(session, python)


def run_core_tests(session: nox.Session, python: str) -> None:
    # Searching and locking lean most on the dependencies and on Python's own SQLite.
    more = ["tests/recall/test_search.py", "tests/storage/test_folder_locks.py"]
    tests = session.posargs or [*CORE_TESTS, *more]
    environment = {"MINDFILE_TEST_BACKENDS": "folder", "PYTHONDONTWRITEBYTECODE": ""}
    session.run(python, "-m", "pytest", "-n", "auto", "-m", QUICK, *tests, env=environment)


@nox.session
def lint(session: nox.Session) -> None:
    """ruff on all code, and the layers."""
    install(session, ".", "lint")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("lint-imports")


@nox.session
def types(session: nox.Session) -> None:
    """mypy --strict on the source."""
    install(session, ".[all]", "types")
    session.run("mypy")


@nox.session
def package(session: nox.Session) -> None:
    """Install from a wheel and from a git URL, and run the quickstart outside the checkout."""
    session.install("build")
    checkout, away = Path.cwd(), Path(session.create_tmp()).resolve()
    shutil.rmtree(away / "dist", ignore_errors=True)
    session.run("python", "-m", "build", "--outdir", str(away / "dist"), silent=True)
    shutil.copy("examples/quickstart.py", away)
    session.chdir(away)
    for source in (*away.glob("dist/*.whl"), f"git+{checkout.as_uri()}"):
        session.run("python", "-m", "pip", "uninstall", "-qy", "mindfile", silent=True)
        session.install(str(source))
        session.run("python", "-I", "quickstart.py", silent=True)
        session.run("mindfile", "--workspace", "memory", "--agent", "a", "remember", "It works")


@nox.session
def reliability(session: nox.Session) -> None:
    """The long form of the crash, kill, contention, model and fuzz tests."""
    install(session, ".[all]", "test")
    session.run(
        "pytest", "tests/reliability", *session.posargs, env={"MINDFILE_TEST_PROFILE": "long"}
    )


@nox.session
def windows(session: nox.Session) -> None:
    """The core, storage, journal and command tests under Wine. It needs wine and micromamba."""
    top = Path(session.create_tmp()).resolve()
    python, packages = top / "python", top / "python/Lib/site-packages"
    if not python.exists():  # Wine 8 cannot run Python 3.12
        create = ["create", "-qy", "-p", str(python), "--platform", "win-64", "-c", "conda-forge"]
        session.run("micromamba", *create, "python=3.11", external=True)
    # pip reads markers for this system, so it is told what only Windows needs.
    target = ["--target", str(packages), "--platform", "win_amd64", "--python-version", "3.11"]
    wanted = [".", "pytest", "hypothesis", "tzdata", "colorama"]
    session.install("--upgrade", "--only-binary=:all:", *target, *wanted)
    environment = {
        "WINEPREFIX": str(top / "wine"),
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": "mscoree=;mshtml=",
        "WINEPATH": f"Z:{python};Z:{python}/Library/bin",
        "PYTHONTZPATH": "",  # conda's Python has time zones, which the usual one lacks
        "MINDFILE_TEST_BACKENDS": "folder",
    }
    # Python under Wine cannot start with every kind of standard stream, but pipes work.
    script = 'set -o pipefail; wine "$@" </dev/null 2>&1 | cat'
    pytest = [str(python / "python.exe"), "-m", "pytest", "-m", QUICK]
    tests = session.posargs or WINDOWS_TESTS
    session.run("bash", "-c", script, "-", *pytest, *tests, env=environment, external=True)


@nox.session
def claude_code(session: nox.Session) -> None:
    """The real Claude Code against a mock model, with no network. It needs unshare and ip."""
    install(session, ".[mcp,claude-agent-sdk]", "test")
    tests = "tests/projects/test_real_claude_code.py"
    session.run("pytest", "-rs", tests, env={"MINDFILE_TEST_CLAUDE_CODE": "1"})


@nox.session
def benchmarks(session: nox.Session) -> None:
    """Every benchmark, or those named after --. Set LOCOMO to a LoCoMo file for recall quality."""
    install(session, ".[all]", "bench")
    session.run(
        "python", "benchmarks/run.py", *session.posargs, env={"LOCOMO": os.environ.get("LOCOMO")}
    )


@nox.session
def anthropic_sdk(session: nox.Session) -> None:
    """Fetch the Anthropic SDK's own memory-tool tests and run them against the adapter."""
    install(session, ".[anthropic]", "test")
    session.run("python", "scripts/anthropic_sdk_tests.py")
