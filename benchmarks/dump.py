"""Times indexing a synthetic dump of ConceptNet's size and layout, against `gzip -dc` of the same file."""

import argparse
import gzip
import json
import resource
import string
import subprocess
import sys
from itertools import cycle
from pathlib import Path

import numpy as np

from .report import get_peak_gigabytes, print_ratios, time_call, use_empty_home

_BLOCK_ROWS = 100_000
_RELATIONS = ["RelatedTo", "FormOf", "DerivedFrom", "HasContext", "IsA", "Synonym", "UsedFor", "AtLocation"]


def write_dump(path: Path, row_count: int) -> None:
    """Write `row_count` rows. One in ten joins two English concepts, with one concept for three such rows."""
    rng = np.random.default_rng(0)
    letters = rng.choice(list(string.ascii_lowercase), (row_count // 50, 11))
    lengths = rng.integers(5, 12, len(letters))
    words = ["".join(row[:length]) for row, length in zip(letters, lengths, strict=True)]
    names = words + [f"{words[i]}_{words[j]}" for i, j in rng.integers(len(words), size=(row_count // 60, 2))]
    source = {"contributor": "/s/resource/wiktionary/en", "process": "/s/process/wikiparsec/2"}
    metadata = {"dataset": "/d/wiktionary/en", "license": "cc:by-sa/4.0", "sources": [source], "weight": 1.0}
    info = json.dumps(metadata)

    def build_block(relation: str, language: str) -> bytes:
        heads = np.repeat(rng.integers(len(names), size=_BLOCK_ROWS // 2), 2)
        tails = (rng.random(_BLOCK_ROWS) ** 4 * len(names)).astype(int)  # A few concepts have most edges.
        pairs = zip(heads, tails, strict=True)
        edges = sorted((f"/c/{language}/{names[head]}/n", f"/c/en/{names[tail]}") for head, tail in pairs)
        lines = (f"/a/[/r/{relation}/,{h}/,{t}/]\t/r/{relation}\t{h}\t{t}\t{info}\n" for h, t in edges)
        return gzip.compress("".join(lines).encode(), 6)

    foreign_block = build_block("Synonym", "fr")
    relations = cycle(_RELATIONS)
    with path.open("wb") as file:
        for index in range(row_count // _BLOCK_ROWS):
            file.write(foreign_block if index % 10 else build_block(next(relations), "en"))


def time_command(*command: str | Path) -> float:
    return time_call(lambda: subprocess.run(command, stdout=subprocess.DEVNULL, check=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=34_000_000)
    row_count = parser.parse_args().rows
    with use_empty_home() as home:
        dump_path = Path(home, "assertions.csv.gz")
        write_dump(dump_path, row_count)
        question_path = Path(home, "question.csv")
        question_path.write_text("question,A,B\nWhere?,here,there\n")
        command = sys.executable, "-m", "mvpqa", "knowledge", question_path, "--graph", dump_path
        times = {
            "mvpqa": time_command(*command),
            "gzip -dc": time_command("gzip", "-dc", dump_path),
            "mvpqa, again": time_command(*command),
        }
        dump_size = dump_path.stat().st_size
        index_size = sum(path.stat().st_size for path in Path(home, "graphs").rglob("*"))
    print_ratios(f"`mvp knowledge` on a new dump of {row_count:,} rows, {dump_size / 1e6:.0f} MB", times)
    peak = get_peak_gigabytes(resource.RUSAGE_CHILDREN)
    print(f"\nPeak memory {peak:.2f} GB; the index takes {index_size / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
