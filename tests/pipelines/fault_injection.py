"""Runs `mvp train` repeatedly, and injects a fault at the first write to each store that has had none.

It is a script, so that it can import everything once and then fork for each attempt.
"""

import json
import os
import random
import resource
import signal
import sys
import threading
import traceback
from importlib import import_module
from pathlib import Path

from mvpqa.features.graph import graph
from mvpqa.infra.downloads import Download
from mvpqa.pipelines.cli.app import main

MARKER_DIRECTORY = Path("injected")


def kill_process(store):
    """Send SIGKILL shortly after the write to `store` begins. A new database's migrations take seconds."""
    delay = random.Random(store).uniform(0, 0.004) + 0.5 * (store == "database")
    threading.Timer(delay, os.kill, (os.getpid(), signal.SIGKILL)).start()


def fill_disk(_):
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))


def get_written_store(event, arguments, directory):
    """Return the name of the store under `directory` that the audit `event` is about to write to, if any."""
    if event not in ("os.mkdir", "sqlite3.connect", "open") or isinstance(arguments[0], int):
        return None
    path = Path(os.path.normpath(directory / os.fsdecode(arguments[0])))
    if directory not in path.parents or (event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR)):
        return None
    parts = path.relative_to(directory).parts
    if "models" in parts:
        return "registry"
    if event == "sqlite3.connect" or path.name in ("draft", "lock", "draft.partial"):
        return parts[1] if parts[0] == "home" else "database"
    return None


def install_fault_hook(inject_fault, directory):
    faulted_stores = []

    def handle_event(event, arguments):
        if (
            not (store := get_written_store(event, arguments, directory))
            or (MARKER_DIRECTORY / store).exists()
        ):
            return
        if not faulted_stores:
            faulted_stores.append(store)
            (MARKER_DIRECTORY / store).touch()
            inject_fault(store)
        elif inject_fault is kill_process:  # A late timer must not let the next store be written.
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(handle_event)


def fork_command(arguments, inject_fault=None):
    """Run `mvp` in a child, and return a function that waits for its exit code and output."""
    reader, writer = os.pipe()
    if not (child_pid := os.fork()):
        exit_code = 1
        try:
            os.dup2(writer, 1)
            os.dup2(writer, 2)
            sys.stdout = os.fdopen(writer, "w", buffering=1)
            if inject_fault:
                install_fault_hook(inject_fault, Path.cwd())
            main(arguments)
            exit_code = 0
        except SystemExit as exit_error:
            print(exit_error, file=sys.stderr)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(exit_code)
    os.close(writer)

    def wait_for_exit():
        with os.fdopen(reader) as pipe:
            output = pipe.read()
        return os.waitstatus_to_exitcode(os.waitpid(child_pid, 0)[1]), output

    return wait_for_exit


if __name__ == "__main__":
    graph.CONCEPTNET = Download(sys.argv[1], None)
    for name in (
        "mvpqa.pipelines.registration.trained_model",
        "mvpqa.features.store.pair_store",
        "mvpqa.features.store.validation",
        "deepspeed",
        "ibis.backends.duckdb",
        "mlflow.store.tracking.sqlalchemy_store",
        "transformers.models.bert.modeling_bert",
    ):
        import_module(name)
    root = Path(os.environ["FAULT_DIRECTORY"])
    command = ["train", *sys.argv[2:], "--json"]
    attempts = {}
    for inject_fault in (kill_process, fill_disk, None):
        scenario = inject_fault.__name__ if inject_fault else "concurrent"
        directory = root / scenario
        directory.mkdir()
        os.chdir(directory)
        MARKER_DIRECTORY.mkdir()
        os.environ["MVP_HOME"] = str(directory / "home")
        os.environ["MLFLOW_TRACKING_URI"] = f"sqlite:///{directory}/mlflow.db"
        if inject_fault:
            attempts[scenario] = [fork_command(command, inject_fault)()]
            while attempts[scenario][-1][0] and len(attempts[scenario]) < 12:
                attempts[scenario].append(fork_command(command, inject_fault)())
        else:
            waiters = [fork_command(command), fork_command([*command, "name=other"])]
            attempts[scenario] = [wait_for_exit() for wait_for_exit in waiters]
    (root / "attempts.json").write_text(json.dumps(attempts))
