"""A throw-away PostgreSQL cluster on loopback, and a relay that counts and breaks its traffic."""

import os
import secrets
import select
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

# Stops the server and removes its files once the pipe closes, even if its starter was killed.
WATCHDOG = """
import shutil, subprocess, sys
sys.stdin.read()
subprocess.run([sys.argv[1], "stop", "-D", sys.argv[2] + "/data", "-m", "immediate"],
               user=sys.argv[3] or None, cwd="/", capture_output=True)
shutil.rmtree(sys.argv[2], ignore_errors=True)
"""


def find_binaries():
    """The folder of the newest server, or None."""
    debian = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    found = sorted(debian, key=lambda path: float(path.parts[-3]), reverse=True)
    found += [Path(path).resolve() for path in [shutil.which("initdb")] if path]
    return next((path.parent for path in found if path.with_name("postgres").exists()), None)


class Cluster:
    def __init__(self, binaries, *, durable=False):
        self._binaries = binaries
        self.password = secrets.token_hex(8)
        self._root = Path(tempfile.mkdtemp(prefix="mindfile-postgres-"))
        self._user = "nobody" if os.geteuid() == 0 else None  # the server refuses to run as root
        watchdog = [WATCHDOG, binaries / "pg_ctl", self._root, self._user or ""]
        self._watchdog = subprocess.Popen(
            [sys.executable, "-c", *watchdog], stdin=subprocess.PIPE, start_new_session=True
        )
        try:
            self._make(durable)
        except BaseException:
            self.close()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.close()

    def url(self, database="postgres", port=None):
        return f"postgresql://tester:{self.password}@127.0.0.1:{port or self.port}/{database}"

    def sql(self, statement, database="postgres"):
        import psycopg

        with psycopg.connect(self.url(database), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def start(self):
        self._run("pg_ctl", "start", "-w", "-D", "data", "-l", "log", "-o", f"-p {self.port}")

    def stop(self, mode="immediate"):
        """By default as in a crash: the next start recovers from the write-ahead log."""
        self._run("pg_ctl", "stop", "-w", "-D", "data", "-m", mode)

    def close(self):
        with suppress(RuntimeError):  # it may not be running
            self.stop()
        self._watchdog.stdin.close()
        with suppress(subprocess.TimeoutExpired):  # a forked child may still hold the pipe
            self._watchdog.wait(10)

    def _make(self, durable):
        (self._root / "password").write_text(self.password)
        if self._user:
            for path in (self._root, self._root / "password"):
                shutil.chown(path, self._user)
        options = ["--pwfile=password", "--auth=scram-sha-256", "--no-locale", "--no-sync"]
        self._run("initdb", "-D", "data", "-U", "tester", "-E", "UTF8", *options)
        with (self._root / "data/postgresql.conf").open("a") as settings:
            print("listen_addresses = '127.0.0.1'\nunix_socket_directories = ''", file=settings)
            print(f"fsync = {'on' if durable else 'off'}", file=settings)
        for attempts_left in (2, 1, 0):  # someone else may take the port first
            with socket.create_server(("127.0.0.1", 0)) as probe:
                self.port = probe.getsockname()[1]
            try:
                return self.start()
            except RuntimeError:
                if not attempts_left:
                    raise

    def _run(self, program, *arguments):
        command = [self._binaries / program, *arguments]
        done = subprocess.run(
            command, cwd=self._root, user=self._user, capture_output=True, text=True
        )
        if done.returncode:
            log = self._root / "log"
            tail = log.read_text(errors="replace")[-1000:] if log.exists() else ""
            raise RuntimeError(f"{program} failed: {done.stderr}{tail}")


class Relay:
    """Stands between clients and a cluster. A round trip is a client speaking after a silence."""

    def __init__(self, cluster):
        self.trips = self.bytes_up = self.bytes_down = 0
        self._target = cluster.port
        self._cuts = []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def cut(self, marker, *, delivered, then=None):
        """Break the connection at the next request that holds `marker`, and lose its answer."""
        self._cuts.append((marker, delivered, then))

    @property
    def has_cut(self):
        return not self._cuts

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client):
        with suppress(OSError), client, socket.socket() as server:
            server.connect(("127.0.0.1", self._target))
            for side in (client, server):
                side.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            last = server
            while data := (side := select.select([client, server], [], [])[0][0]).recv(1 << 20):
                if side is server:
                    self.bytes_down += len(data)
                    client.sendall(data)
                elif self._cuts and self._cuts[0][0] in data:
                    return self._break(server, data)
                else:
                    self.trips += last is server
                    self.bytes_up += len(data)
                    server.sendall(data)
                last = side

    def _break(self, server, data):
        _, delivered, then = self._cuts.pop(0)
        if delivered:
            server.sendall(data)
            server.recv(1 << 20)
        server.close()
        if then:
            then()
