import shutil
from pathlib import Path

import pytest

from mvpqa.features.mke.resources import ImageResource
from mvpqa.infra.errors import UserError
from mvpqa.pipelines.featurization.mke.acquisition import acquire_resources
from mvpqa.pipelines.preparation.recipe_resolution import load_recipe
from tests.wiki import serve_mock_wiki

KEYWORDS = ["copy", "kite", "pencil", "sleeper", "zebra"]


def acquire_images(**settings):
    return acquire_resources(load_recipe("mke-sample", **settings), KEYWORDS)


def test_images_match_by_caption_object_and_file_name_and_annotations_are_cached(
    image_settings, tiny_checkpoint, monkeypatch
):
    settings = image_settings | {"captioner": tiny_checkpoint("captioner")}
    resources = acquire_images(**settings)
    images = resources.by_keyword
    assert images.keys() == {*KEYWORDS} - {"zebra"}
    assert images["copy"] == images["pencil"]
    assert (images["copy"].source, images["copy"].licence) == ("copy.bmp", "unknown")
    assert images["copy"].caption
    assert (images["sleeper"].caption, images["sleeper"].licence) == ("<b>Sleepers</b> by the sea", "CC0")
    assert images["sleeper"].scene_graph == (("kite", "has colour", "blue"),)
    assert [*resources.skipped] == ["cut.jpg"]

    monkeypatch.delattr("mvpqa.models.mke.vision.Detector.__call__")
    monkeypatch.delattr("mvpqa.models.mke.vision.Captioner.__call__")
    assert acquire_images(**settings) == resources
    shutil.move("photos/IMG_2.png", "photos/zebra.png")
    assert acquire_images(**settings).by_keyword["zebra"].file == "zebra.png"


def test_captions_file_without_a_caption_column_is_rejected(image_settings):
    Path("captions.csv").write_text("file,text,licence\nIMG_1.png,A sea,CC0\n")
    with pytest.raises(UserError, match="has no captions"):
        acquire_images(**image_settings)


def test_rows_that_fail_validation_are_not_stored(image_settings, monkeypatch, mvp_home):
    monkeypatch.setattr(
        "mvpqa.pipelines.featurization.mke.annotator.ImageResource", lambda *cells: ImageResource(*cells[:2])
    )
    with pytest.raises(UserError, match=r"Nothing was stored.*source and licence"):
        acquire_images(**image_settings)
    assert not list((mvp_home / "features").rglob("*.parquet"))


def test_commons_is_queried_once_per_keyword_and_a_failed_run_resumes(monkeypatch):
    settings = {"images": "commons", "captioner": "none", "detector": "none"}
    monkeypatch.setattr("mvpqa.features.mke.commons.time.sleep", lambda _: None)
    with serve_mock_wiki({"kite": ["red"], "zebra": ["red"], "pencil": ["blue"]}) as server:
        monkeypatch.setenv("MVP_COMMONS_API", server.api_url)
        with pytest.raises(UserError, match="MVP_CONTACT"):
            acquire_images(**settings)
        monkeypatch.setenv("MVP_CONTACT", "me@example.org")
        server.injected_errors += [None] * 6 + [403]
        with pytest.raises(UserError, match="no answer for 'zebra'"):
            acquire_images(**settings)
        resources = acquire_images(**settings)
    assert [query["gsrsearch"].split('"')[1] for query, _ in server.requests if query] == [*KEYWORDS, "zebra"]
    assert resources.by_keyword["kite"] == resources.by_keyword["zebra"]
    assert (resources.by_keyword["pencil"].licence, len(resources.paths)) == ("CC0", 2)
    assert all(path.is_file() for path in resources.paths.values())


@pytest.fixture
def commons(monkeypatch):
    """A mock Commons, and its mutable search results. Every keyword starts with one image."""
    results = {keyword: ["red"] for keyword in KEYWORDS}
    monkeypatch.setattr("mvpqa.features.mke.commons.time.sleep", lambda _: None)
    monkeypatch.setenv("MVP_CONTACT", "me@example.org")
    with serve_mock_wiki(results) as server:
        monkeypatch.setenv("MVP_COMMONS_API", server.api_url)
        yield server, results


def acquire_from_commons():
    return acquire_images(images="commons", captioner="none", detector="none").by_keyword


def test_a_keyword_with_an_unavailable_thumbnail_is_skipped_and_retried_by_the_next_run(commons):
    server, results = commons
    results["pencil"] = ["429"]
    assert acquire_from_commons().keys() == {*KEYWORDS} - {"pencil"}
    results["pencil"] = ["blue"]
    assert acquire_from_commons().keys() == {*KEYWORDS}
    searches = [query["gsrsearch"].split('"')[1] for query, _ in server.requests if query]
    assert searches == [*KEYWORDS, "pencil"]


def test_a_general_rate_limit_stops_the_run_and_is_not_cached(commons):
    _, results = commons
    results |= {keyword: ["429"] for keyword in KEYWORDS}
    with pytest.raises(UserError, match=r"5 keywords.*rate limit"):
        acquire_from_commons()
    results |= {keyword: ["red"] for keyword in KEYWORDS}
    assert acquire_from_commons().keys() == {*KEYWORDS}


@pytest.mark.parametrize(
    ("recipe", "settings", "message"),
    [
        ("sample", {"images": "photos"}, "images is a setting of MKE"),
        ("sample", {"model": "mke"}, "images=DIRECTORY, images=commons or images=none"),
        ("mke-sample", {"images": "absent"}, "is not a directory"),
        ("mke-sample", {"layout": "joint"}, "not for MKE"),
    ],
)
def test_invalid_settings_error_names_the_cause(recipe, settings, message):
    with pytest.raises(UserError, match=message):
        acquire_resources(load_recipe(recipe, **settings), KEYWORDS)
