"""Makes this checkout the `mvpqa` package, so that `mlflow run` executes the clone it was given."""

from pathlib import Path

__path__ = [str(Path(__file__).resolve().parent)]

if __name__ == "__main__":
    from importlib import import_module

    import_module("mvpqa.pipelines.cli.entry_point").run_process()
