import json
import shutil
from pathlib import Path

import mlflow
import pytest
from playwright.sync_api import expect

from mvpqa.features.data.datasets import SAMPLE_DIRECTORY
from mvpqa.pipelines.cli.app import main
from mvpqa.pipelines.report import report
from mvpqa.pipelines.train import train
from mvpqa.pipelines.update import update
from tests.pipelines.support import load_logged_records, read_table, write_table

MARKUP = "</script><img src=x onerror=\"document.title='run'\"> {{ 7*7 }} & <b>é</b>?"


@pytest.mark.slow
def test_page_shows_one_or_two_models_and_escapes_markup(tiny_settings, page):
    shutil.copytree(SAMPLE_DIRECTORY, "quiz")
    with Path("quiz/dev.jsonl").open("a") as dev:
        dev.write(
            json.dumps({"id": "<i>", "question": MARKUP, "choices": ["<u>", "water"], "answer": "A"}) + "\n"
        )
    settings = tiny_settings | {"data": "quiz", "graph": "quiz/graph.csv"}
    results = train(**settings), train(**settings | {"views": "none"}, seed=1)
    first_records, second_records = (load_logged_records(result["run_id"]) for result in results)

    main(["report", "models:/quiz/1"])
    logged_path = mlflow.artifacts.download_artifacts(f"runs:/{results[0]['run_id']}/report.html")
    for path in (logged_path, "report.html"):
        page.goto(Path(path).absolute().as_uri())
        expect(page.locator(".cards b")).to_have_text(f"{results[0]['dev_accuracy']:.1%}")
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 3
    expect(page.locator("article")).to_have_count(25)
    page.click("#more")
    expect(page.locator("article")).to_have_count(50)
    first_article = page.locator("article").first
    expect(first_article.locator(".probability")).to_have_text(
        [f"{round(p, 3):.1%}" for p in first_records[0]["probabilities"]]
    )
    expect(first_article.locator(".self")).to_have_text(
        [" ".join(choice["self_view"]) for choice in first_records[0]["knowledge"] if choice["self_view"]]
    )
    page.select_option("#outcome", "wrong")
    expect(page.locator("#count")).to_have_text(
        f"{sum(r['answer'] != r['label'] for r in first_records)} of 81"
    )
    page.select_option("#outcome", "all")
    page.select_option("#slice", label="No choice")
    slice_size = page.locator("tr", has_text="No choice").locator("td").nth(1).inner_text()
    expect(page.locator("#count")).to_have_text(f"{slice_size} of 81")
    page.select_option("#slice", "")
    page.fill("#search", "ONERROR <u>")
    expect(page.locator("article h3")).to_have_text(f"{MARKUP} <i>")
    assert (page.title(), page.locator("article :is(img, b, u, i)").count()) == ("models:/quiz/1", 0)

    report("models:/quiz/1", "models:/quiz/2", out="both.html")
    page.goto(Path("both.html").absolute().as_uri())
    differing = [
        (a, b) for a, b in zip(first_records, second_records, strict=True) if a["answer"] != b["answer"]
    ]
    expect(page.locator("#count")).to_have_text(f"{len(differing)} of 81")
    page.select_option("#outcome", "second")
    expect(page.locator("#count")).to_have_text(
        f"{sum(b['answer'] == b['label'] for _, b in differing)} of 81"
    )

    report("models:/quiz/2", split="test")
    page.goto(Path("report.html").absolute().as_uri())
    expect(page.locator("#count")).to_have_text("40 of 40")


@pytest.mark.slow
def test_page_draws_evidence_and_lists_abstentions_slices_and_unlinked_texts(graph_model, page):
    head, relation, _ = next(edge for edge in read_table("graph.csv") if edge[1] == "treats")
    edges = [*read_table("graph.csv"), [head, relation, "<b>flu</b>"]]
    write_table("new.csv", edges)
    rows = [
        [f"What does {head} treat?", "<b>flu</b>", "<u>", "A", "<i>"],
        [MARKUP, "<u>", "<s>", "A", "other"],
    ]
    write_table("asked.csv", [["question", "A", "B", "answer", "Kind"], *rows])
    report(update(graph_model["model_uri"], graph="new.csv")["model_uri"], data="asked.csv", slice="kind")
    page.goto(Path("report.html").absolute().as_uri())

    drawing = page.locator("article .answer svg").first
    assert drawing.locator(".concept title").all_text_contents() == [head.lower(), "<b>flu</b>"]
    assert drawing.locator(".relation title").all_text_contents() == ["treats →"]
    expect(page.locator("table", has_text="Column kind").locator("td:first-child")).to_have_text(
        ["<i>", "other"]
    )
    expect(page.locator(".cards")).to_contain_text("It answers 50.0% of the questions")
    assert page.locator(".unlinked li").all_text_contents() == [MARKUP, "<u>", "<s>"]
    page.select_option("#outcome", "abstained")
    expect(page.locator("article .note")).to_have_text(
        ["Abstained", "Text model only: the question names nothing in the graph"]
    )
    assert page.locator("article :is(img, b, u), .slices i, .unlinked li *").count() == 0
