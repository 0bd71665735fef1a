"""Times a search of eight trials against eight sequential, uncached runs of the same settings."""

import argparse
import json
import subprocess
import sys
import time

from mvpqa.pipelines.train import train

from .report import print_table, use_empty_home


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("settings", nargs="*", help="key=value, for both sides")
    arguments = parser.parse_args().settings
    with use_empty_home():
        start_time = time.perf_counter()
        command = [sys.executable, "-m", "mvpqa", "tune", *arguments, "trials=8", "--json"]
        search = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
        search_seconds = time.perf_counter() - start_time

    # The runs share this process, so imports and features are timed at most once.
    settings = dict(argument.split("=", 1) for argument in arguments) | {"cache": False, "patience": "none"}
    with use_empty_home():
        start_time = time.perf_counter()
        accuracies = [train(**settings | trial["settings"])["dev_accuracy"] for trial in search["trials"]]
        run_seconds = time.perf_counter() - start_time
    rows = [
        (trial["trial"], trial["outcome"], f"{trial['dev_accuracy']:.1%}", f"{accuracy:.1%}")
        for trial, accuracy in zip(search["trials"], accuracies, strict=True)
    ]
    header = ["Trial", "Outcome", "In the search", "As a whole run"]
    print_table("Each trial's best dev accuracy", header, rows)
    ratio = f"{run_seconds / search_seconds:.2f}x"
    totals = [
        ("`mvp tune`, cold", round(search_seconds), f"{search['dev_accuracy']:.1%}", ""),
        ("Eight whole runs", round(run_seconds), f"{max(accuracies):.1%}", ratio),
    ]
    print_table(" ".join(arguments), ["", "Seconds", "Best dev accuracy", "Ratio"], totals)


if __name__ == "__main__":
    main()
