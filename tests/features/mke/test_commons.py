import pytest

from mvpqa.features.mke.commons import CommonsClient, ThumbnailUnavailableError
from mvpqa.infra.errors import UserError
from tests.wiki import serve_mock_wiki


@pytest.fixture
def sleep_durations(monkeypatch):
    monkeypatch.setattr("time.sleep", (seconds := []).append)
    return seconds


@pytest.fixture
def server(sleep_durations):
    results = {"dog": ["unlicensed", "gone", "broken", "gone", "gone", "red", "blue"], "cat": ["blue"]}
    with serve_mock_wiki(results) as state:
        yield state


def find_image(server, keyword):
    return CommonsClient(server.api_url, "me@example.org").find_image(keyword)


def test_search_paginates_to_first_usable_result_and_returns_its_credit(server, sleep_durations):
    assert find_image(server, "dog")[:3] == ("File:red.png", "wiki/red, by A & B", "CC0")
    assert find_image(server, "zebra") is None
    assert all("mvpqa" in agent and "(me@example.org)" in agent for _, agent in server.requests)
    assert {query["maxlag"] for query, _ in server.requests if query} == {"5"}
    assert len(sleep_durations) == len(server.requests)


@pytest.mark.parametrize("errors", [[429], [503, 503], ["maxlag"], ["ratelimited"], [None, 429]])
def test_retry_honours_retry_after(server, sleep_durations, errors):
    server.injected_errors += errors
    assert find_image(server, "cat").title == "File:blue.png"
    assert sum(seconds >= 7 for seconds in sleep_durations) == len([*filter(None, errors)])


@pytest.mark.parametrize("errors", [[503] * 9, ["maxlag"] * 9, ["badvalue"], [403], [200], [None, 403]])
def test_request_failure_raises_instead_of_returning_none(server, errors):
    server.injected_errors += errors
    with pytest.raises(UserError, match="no answer for 'cat'"):
        find_image(server, "cat")


@pytest.mark.parametrize("status", ["429", "500"])
def test_a_thumbnail_that_keeps_failing_is_skipped(sleep_durations, status):
    with serve_mock_wiki({"cat": [status, "blue"]}) as server:
        assert find_image(server, "cat").title == "File:blue.png"


@pytest.mark.parametrize(("files", "failure_count"), [(["429", "gone"], 1), (["429"] * 15, 3)])
def test_unavailable_thumbnails_raise_after_a_bounded_number_of_requests(
    sleep_durations, files, failure_count
):
    with serve_mock_wiki({"cat": files}) as server, pytest.raises(ThumbnailUnavailableError, match="429"):
        find_image(server, "cat")
    thumbnail_request_count = sum(not query for query, _ in server.requests)
    assert thumbnail_request_count == 6 * failure_count + files.count("gone")
