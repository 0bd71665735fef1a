import json

import mlflow
import pytest

from mvpqa.features.store.feast_repository import connect_feature_store
from mvpqa.pipelines.features import features
from tests.pipelines.support import build_sample_features, run_feast


@pytest.mark.slow
def test_feast_command_line_materializes_and_reads_the_repository():
    repository = features()["repository"]
    run_feast(repository, "apply")
    run_feast(repository, "materialize", "2000-01-01T00:00:00", "2200-01-01T00:00:00")
    stored_features = build_sample_features()
    key = stored_features.store.get_keys(stored_features.dataset.dev[0])[0]
    online = json.loads(
        run_feast(
            repository,
            "get-online-features",
            "-e",
            f"key={key}",
            "-f",
            f"{stored_features.store.view_name}:choice",
        )
    )
    assert online["choice"] == [stored_features.dataset.dev[0].choices[0]]


@pytest.mark.slow
def test_feast_command_line_registers_the_mke_views(image_settings):
    result = features("mke-sample", **image_settings)
    assert 0 < result["image_coverage"] < 0.1
    assert "cut.jpg" in mlflow.artifacts.load_dict(f"runs:/{result['run_id']}/resources.json")["skipped"]
    run_feast(result["repository"], "apply")
    tags = mlflow.get_run(result["run_id"]).data.tags
    views = {tags[f"{kind}_view"] for kind in ("feature", "resource", "subgraph")}
    assert {view.name for view in connect_feature_store().list_feature_views()} == views
