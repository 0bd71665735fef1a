"""Real servers on loopback, each started for one test and terminated after it."""

import os
import resource
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

PASSWORD = "s3cr3t-for-tests"


def skip_missing(dependency):
    """Skip a test that needs `dependency`, or fail it under MVP_TEST_EVERYTHING, which CI sets."""
    (pytest.fail if os.environ.get("MVP_TEST_EVERYTHING") else pytest.skip)(f"this test needs {dependency}")


def find_program(name):
    postgres_path = os.pathsep.join(map(str, sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)))
    return shutil.which(name) or shutil.which(name, path=postgres_path) or skip_missing(name)


def wait_until(condition, process=None, timeout_seconds=240):
    """Return the first true value of `condition()`, and fail if `process` exits before that."""
    deadline = time.monotonic() + timeout_seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"the condition is false after {timeout_seconds} seconds"
        assert process is None or process.poll() is None, f"the process exited with {process.returncode}"
        time.sleep(0.05)
    return value


@contextmanager
def run_server(command, **options):
    """Start `command` with a free port in place of `{port}`, and yield the port once it is listening."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    arguments = [str(argument).replace("{port}", str(port)) for argument in command]
    with subprocess.Popen(arguments, start_new_session=True, **options) as process:
        try:
            wait_until(is_listening, process)
            yield port
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def run_redis():
    """Start a Redis server, and yield its connection string in Feast's format."""
    options = ["--bind", "127.0.0.1", "--port", "{port}", "--requirepass", PASSWORD, "--save", ""]
    with run_server([find_program("redis-server"), *options]) as port:
        yield f"127.0.0.1:{port},password={PASSWORD}"


@contextmanager
def run_postgres(*databases):
    """Start a PostgreSQL server, and yield an SQLAlchemy URL for each of `databases`."""
    initdb, postgres, pg_isready = map(find_program, ("initdb", "postgres", "pg_isready"))
    with tempfile.TemporaryDirectory() as temp_directory:
        # PostgreSQL refuses to run as root.
        process_options = {"cwd": temp_directory} | ({"user": "nobody"} if os.geteuid() == 0 else {})
        Path(temp_directory, "password").write_text(PASSWORD)
        if "user" in process_options:
            shutil.chown(temp_directory, process_options["user"])
        init_command = [
            initdb,
            "data",
            "--username=mvp",
            "--pwfile=password",
            "--auth=scram-sha-256",
            "--no-sync",
        ]
        subprocess.run([*init_command, "--encoding=UTF8", "--locale=C"], check=True, **process_options)
        statements = "".join(f"CREATE DATABASE {name}\n" for name in databases)
        subprocess.run(
            [postgres, "--single", "-D", "data", "postgres"],
            input=statements.encode(),
            check=True,
            **process_options,
        )
        with run_server(
            [postgres, "-D", "data", "-h", "127.0.0.1", "-p", "{port}", "-k", "", "-F"], **process_options
        ) as port:
            wait_until(
                lambda: subprocess.run([pg_isready, "-q", "-h", "127.0.0.1", "-p", str(port)]).returncode == 0
            )
            yield [f"postgresql+psycopg://mvp:{PASSWORD}@127.0.0.1:{port}/{name}" for name in databases]


@contextmanager
def limit_file_size(size):
    """Simulate a nearly full disk, by limiting each file to `size` bytes."""
    previous_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, previous_limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, previous_limits)
