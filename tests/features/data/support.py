import csv
import json
from pathlib import Path

import openpyxl
import pyarrow
import pyarrow.parquet

from mvpqa.features.data.readers import read_questions

CASE_DIRECTORY = Path(__file__).parents[2] / "cases" / "reading"


def write_table(path, rows):
    """Write the dictionaries `rows` to `path`, in the format that its suffix names."""
    table = [list(rows[0]), *(list(row.values()) for row in rows)]
    if path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    elif path.suffix == ".parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)
    elif path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for cells in table:
            book.active.append(cells)
        book.save(path)
    else:
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file, delimiter="\t" if path.suffix == ".tsv" else ",").writerows(table)
    return path


def read_csv(directory, text, reader=read_questions):
    (directory / "q.csv").write_text(text)
    return reader(directory / "q.csv")


def make_labelled_choices(labels):
    return [{"label": label, "text": text} for label, text in zip(labels, ("2", "1", "0"), strict=True)]
