import json
from pathlib import Path

import mlflow
import pytest
from PIL import Image

from mvpqa.pipelines.cli.app import main
from mvpqa.pipelines.config.study_grid import list_shipped_studies
from mvpqa.pipelines.study import study
from tests.pipelines.support import index_cells_by_row


@pytest.mark.slow
@pytest.mark.parametrize("is_mke", [False, True])
def test_every_shipped_study_runs_on_the_sample(tiny_checkpoint, custom_data, disable_report, is_mke):
    for path in Path("custom").glob("*.jsonl"):  # Each cell reads every split again.
        path.write_text("".join(path.read_text().splitlines(keepends=True)[:12]))
    settings = custom_data | {
        "recipe": "sample",
        "backbone": tiny_checkpoint("bert"),
        "train_size": 8,
        "epochs": 1,
    }
    if is_mke:
        # One question of each slice, which the sample lacks.
        text = "Maybe an ant in an attic by an apple on atlases has no acorn, actor, apron, ash, aunt or axe?"
        with Path("custom/dev.jsonl").open("a") as dev:
            dev.write(json.dumps({"question": text, "choices": ["gills", "hooves"], "answer": "A"}) + "\n")
        Path("photos").mkdir()
        Image.new("RGB", (9, 9)).save("photos/fish.png")
        settings |= {f"{part}_encoder": tiny_checkpoint("bert") for part in ("caption", "scene", "node")}
        settings |= {"recipe": "paper-mke", "graph_width": 8}
        settings |= {
            "images": "photos",
            "image_encoder": tiny_checkpoint("encoder"),
            "captioner": "none",
            "detector": "none",
        }
    for name in (name for name in list_shipped_studies() if name.startswith("mke-") == is_mke):
        result = study(name, **settings, readout_layer=3, evaluations_per_epoch=1, seeds=1)
        assert all(cell["accuracy"] is not None and cell["paper"] is None for cell in result["cells"]), name
        assert {"no-knowledge", "head-only", "rule"} < index_cells_by_row(result).keys()
        assert mlflow.artifacts.load_text(f"runs:/{result['run_id']}/table.md") == result["table"]
        assert mlflow.artifacts.load_image(f"runs:/{result['run_id']}/study.png").width > 500


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["vews"], "no shipped study"),
        (["views", "rows=all3"], "Choose from: self"),
        (["views", "sedes=1"], "'seeds'"),
    ],
)
def test_invalid_arguments_exit_with_the_cause(arguments, message):
    with pytest.raises(SystemExit, match=message):
        main(["study", *arguments])
