import json
import zipfile

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mvpqa.features.data import benchmarks
from mvpqa.features.data.datasets import load_dataset
from mvpqa.features.data.questions import Question
from mvpqa.features.text.analyzer import split_words
from mvpqa.infra import downloads
from mvpqa.infra.errors import UserError


@pytest.fixture(autouse=True)
def forbid_downloads(monkeypatch):
    monkeypatch.setattr("socket.getaddrinfo", lambda host, *_, **__: pytest.fail(f"connected to {host}"))


@pytest.fixture
def mirror_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("MVP_MIRROR", str(tmp_path))
    return tmp_path


@pytest.fixture
def public_mirror(public_data, monkeypatch):
    monkeypatch.setenv("MVP_MIRROR", str(public_data / "mirror"))


def write_questions(path, stems, answer="A"):
    path.write_text("question,A,B,C,answer\n" + "".join(f"{stem},x,y,z,{answer}\n" for stem in stems))
    return str(path)


def get_stems(questions):
    return [question.stem for question in questions]


@pytest.mark.parametrize(
    "names",
    [
        ("train.csv", "dev.csv", "test.csv"),
        ("Train.CSV", "validation.tsv", "tests.txt"),
        ("train_rand_split.csv", "dev_rand_split.csv", "test_rand_split_no_answers.csv"),
        ("rs_train.csv", "hellaswag_val.csv", "test-00000-of-00001.csv"),
    ],
)
def test_directory_files_are_assigned_to_splits_by_name(tmp_path, names):
    for name, stem, answer in zip(names, ("one", "two", "three"), ("A", "B", ""), strict=True):
        write_questions(tmp_path / name, [stem], answer)
    (tmp_path / "graph.csv").write_text("head,relation,tail\n")
    dataset = load_dataset(str(tmp_path))
    assert dataset.name == tmp_path.name
    actual = [[(q.stem, q.answer) for q in split] for split in (dataset.train, dataset.dev, dataset.test)]
    assert actual == [[("one", 0)], [("two", 1)], [("three", None)]]


@pytest.mark.parametrize(("train_answer", "dev_index"), [(0, 1), (3, 0)])
def test_dev_answer_format_is_inferred_with_the_training_file(tmp_path, train_answer, dev_index):
    write_questions(tmp_path / "train.csv", ["one"], train_answer)
    write_questions(tmp_path / "dev.csv", ["two"], 1)
    assert load_dataset(str(tmp_path)).dev[0].answer == dev_index


@pytest.mark.parametrize(
    ("answers", "message"),
    [
        ({"train.csv": "A", "dev.csv": "A", "val.csv": "A"}, "dev.csv and val.csv could both be the dev set"),
        ({"dev.csv": "A"}, "has no training file"),
        ({"train.csv": "", "dev.csv": "A"}, "train.csv, row 2: it has no answer"),
        ({"train.csv": "A", "dev.csv": ""}, "dev.csv, row 2: it has no answer"),
        ({"train.csv": "0", "dev.csv": "3"}, "dev.csv, row 2: the answer '3'"),
        ({"train.csv": "A"}, "at least two different questions"),
    ],
)
def test_invalid_directory_is_rejected(tmp_path, answers, message):
    for name, answer in answers.items():
        write_questions(tmp_path / name, ["Why?", "why"], answer)
    with pytest.raises(UserError, match=message):
        load_dataset(str(tmp_path))


def test_single_file_split_is_deterministic(tmp_path):
    path = write_questions(tmp_path / "quiz.csv", [f"q{n}" for n in range(20)], 2)
    dataset = load_dataset(path, answer_format="one-based")
    assert (dataset.name, len(dataset.train), dataset.test) == ("quiz", 17, [])
    assert get_stems(dataset.dev) == ["q4", "q9", "q15"]
    assert {question.answer for question in dataset.train + dataset.dev} == {1}


@given(st.lists(st.integers(0, 30), min_size=2).filter(lambda values: len(set(values)) > 1), st.randoms())
def test_split_ignores_row_order_and_keeps_duplicates_together(tmp_path_factory, numbers, random):
    texts = [random.choice(["Is it {}?", "is it  {}"]).format(number) for number in numbers]
    path = tmp_path_factory.mktemp("split") / "quiz.csv"
    dataset = load_dataset(write_questions(path, texts))
    train = get_stems(dataset.train)
    dev = get_stems(dataset.dev)
    assert train
    assert dev
    assert sorted(train + dev) == sorted(texts)
    assert not any(split_words(stem) in map(split_words, dev) for stem in train)
    assert sorted(
        get_stems(load_dataset(write_questions(path, random.sample(texts, len(texts)))).dev)
    ) == sorted(dev)


def test_large_duplicate_group_stays_in_the_training_set(tmp_path):
    for repeated in "abcdef":
        dataset = load_dataset(
            write_questions(tmp_path / "quiz.csv", [repeated] * 16 + ["q1", "q2", "q3", "q4"])
        )
        assert len(dataset.dev) == 3


def test_unknown_name_suggests_the_closest_match():
    with pytest.raises(UserError, match=r"Did you mean csqa-inhouse\?"):
        load_dataset("csqa_inhouse")


def test_sample_has_three_splits():
    dataset = load_dataset("sample")
    assert dataset.name == "sample"
    assert len(dataset.train) > len(dataset.dev) > len(dataset.test) > 0


def test_riddlesense_requires_manually_downloaded_files(mirror_directory, mvp_home):
    choices = [{"label": "A", "text": "a door"}, {"label": "B", "text": "a piano"}]
    row = {"id": "r1", "question": {"stem": "What has keys?", "choices": choices}, "answerKey": "B"}
    (mirror_directory / "rs_train.jsonl").write_text(json.dumps(row))
    with pytest.raises(UserError, match=r"inklab\.usc\.edu.* put rs_dev\.jsonl, rs_test_hidden\.jsonl in"):
        load_dataset("riddlesense")
    (mirror_directory / "rs_dev.jsonl").write_text(json.dumps(row))
    (mvp_home / "downloads").mkdir(parents=True)
    (mvp_home / "downloads" / "rs_test_hidden.jsonl").write_text(json.dumps(row | {"answerKey": "hidden"}))
    dataset = load_dataset("riddlesense")
    assert dataset.dev == [Question("r1", "What has keys?", ("a door", "a piano"), 1)]
    assert dataset.test[0].answer is None


def test_hellaswag_is_read_from_parquet_files(mirror_directory):
    for split, label in {"train": "1", "validation": "3", "test": ""}.items():
        row = {"ind": 4, "activity_label": "Baking", "ctx": "She stirs. she", "endings": list("wxyz")}
        table = pyarrow.Table.from_pylist([row | {"label": label}] * 2)
        pyarrow.parquet.write_table(table, mirror_directory / f"{split}-00000-of-00001.parquet")
    dataset = load_dataset("hellaswag")
    assert dataset.train[1] == Question("question-2", "She stirs. she", tuple("wxyz"), 1, "Baking")
    assert [q.answer for q in dataset.dev + dataset.test] == [3, 3, None, None]


def test_piqa_is_read_from_an_archive_with_label_files(mirror_directory, monkeypatch):
    for name in ("_PIQA", "_PIQA_TEST"):
        monkeypatch.setattr(benchmarks, name, downloads.Download(getattr(benchmarks, name).url, None))
    row = json.dumps({"goal": "Dry a cup", "sol1": "soak it", "sol2": "wipe it"})
    (mirror_directory / "tests.jsonl").write_text(row)
    with zipfile.ZipFile(mirror_directory / "physicaliqa-train-dev.zip", "w") as archive:
        for split, label in {"train": "1", "dev": "0"}.items():
            archive.writestr(f"physicaliqa-train-dev/{split}.jsonl", row)
            archive.writestr(f"physicaliqa-train-dev/{split}-labels.lst", label)
    dataset = load_dataset("piqa")
    assert [q.answer for q in dataset.train + dataset.dev + dataset.test] == [1, 0, None]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "sizes", "test_answer_count", "first_dev_answer"),
    [
        ("csqa", (9741, 1221, 1140, 0), 0, "bank"),
        ("csqa-inhouse", (8500, 1221, 1241, 0), 1241, "bank"),
        ("obqa", (4957, 500, 500, 0), 500, "Deep sea animals"),
        ("obqa-book", (4957, 500, 500, 1326), 500, "Deep sea animals"),
        ("obqa-oracle", (4957, 500, 500, 0), 500, "Deep sea animals"),
        ("siqa", (33410, 1954, 0, 0), 0, "Find somewhere to go"),
    ],
)
def test_official_benchmarks_have_the_published_split_sizes(
    public_mirror, name, sizes, test_answer_count, first_dev_answer
):
    dataset = load_dataset(name)
    assert tuple(map(len, (dataset.train, dataset.dev, dataset.test, dataset.book))) == sizes
    assert sum(question.answer is not None for question in dataset.test) == test_answer_count
    assert dataset.dev[0].choices[dataset.dev[0].answer] == first_dev_answer
    assert dataset.is_oracle == (name == "obqa-oracle")
    assert {bool(question.context) for question in dataset.train} == {name in ("obqa-oracle", "siqa")}
    assert not any('"' in fact for fact in dataset.book)


def test_questions_with_one_stem_are_split_by_their_choices(tmp_path):
    rows = [f"Which statement is true?,{n} is even,{n} is odd,{'AB'[n % 2]}\n" for n in range(40)]
    path = tmp_path / "bank.csv"
    path.write_text("question,A,B,answer\n" + "".join(rows))
    dev = load_dataset(str(path)).dev
    assert len(dev) == 6
    path.write_text("question,A,B,answer\n" + "".join(reversed(rows)))
    assert {q.choices for q in load_dataset(str(path)).dev} == {q.choices for q in dev}


def test_renumbered_duplicates_do_not_leak_across_the_split(tmp_path):
    questions = load_dataset("sample").train
    rows = [
        {"question": f"{number}. {q.question}", "choices": q.choices[::step], "answer": q.choices[q.answer]}
        for start, step in ((1, 1), (301, -1))
        for number, q in enumerate(questions, start)
    ]
    path = tmp_path / "bank.jsonl"
    path.write_text("\n".join(map(json.dumps, rows)))
    dataset = load_dataset(str(path))
    train = {question.question.split(". ", 1)[1] for question in dataset.train}
    dev = {question.question.split(". ", 1)[1] for question in dataset.dev}
    assert (len(dataset.dev), len(dev), train & dev) == (78, 39, set())
