"""The entry point of an `mvp` process."""

import atexit
import os
import sys


def run_process() -> None:
    """Run the command in `sys.argv`. If it succeeds, exit without the interpreter's module teardown.

    The teardown takes one to two seconds once MLflow or PyTorch is imported. `gc.freeze` is no substitute:
    it keeps DuckDB's import cache alive, whose static destructor then acquires the GIL and aborts.
    """
    succeeded = False

    # Registered before any library is imported, so it runs after their exit handlers and threads.
    @atexit.register
    def skip_teardown() -> None:
        if succeeded:
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(0)

    from .app import main

    main()
    succeeded = True
