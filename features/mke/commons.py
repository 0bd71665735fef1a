"""Image search on Wikimedia Commons, through MediaWiki's Action API.

The client follows API etiquette: serial requests, a User-Agent with a contact, `maxlag` and `Retry-After`.
"""

import io
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import requests
from markupsafe import Markup
from requests.adapters import HTTPAdapter
from urllib3 import Retry

from ...infra.errors import UserError
from .image_files import ImageInspection, inspect_image

_MAX_ATTEMPTS = 6
_RETRY_STATUSES = (429, 500, 502, 503, 504)
_TIMEOUT_SECONDS = 30
_MAX_DOWNLOAD_BYTES = 10 * 2**20
_MAX_PAGES = 3
_MAX_THUMBNAIL_FAILURES = 3  # For one keyword. It bounds the requests under a general rate limit.
_SEARCH_PARAMETERS = {
    "action": "query",
    "format": "json",
    "formatversion": 2,
    "maxlag": 5,
    "generator": "search",
    "gsrnamespace": 6,  # The File namespace.
    "gsrlimit": 5,
    "prop": "imageinfo",
    "iiprop": "url|extmetadata",
    "iiextmetadatafilter": "LicenseShortName|Artist",
    "iiurlwidth": 500,  # Wikimedia serves thumbnails in a few standard widths only.
}


class CommonsSearchResult(NamedTuple):
    title: str
    source: str
    licence: str
    content: bytes
    inspection: ImageInspection


class ThumbnailUnavailableError(Exception):
    """`keyword` may have an image, but its thumbnails returned 429 or a server error on every attempt."""

    def __init__(self, keyword: str, reason: Exception) -> None:
        super().__init__(f"Wikimedia Commons serves no thumbnail for {keyword!r}: {reason}")
        self.keyword = keyword


class CommonsClient:
    def __init__(self, api_url: str, contact: str, delay_seconds: float = 0.5) -> None:
        self._api_url = api_url
        self._delay_seconds = delay_seconds
        self._session = requests.Session()
        self._session.headers["User-Agent"] = f"mvpqa-bot/1 ({contact}) {requests.utils.default_user_agent()}"
        retry = Retry(_MAX_ATTEMPTS - 1, backoff_factor=2 * delay_seconds, status_forcelist=_RETRY_STATUSES)
        for scheme in ("https://", "http://"):
            self._session.mount(scheme, HTTPAdapter(max_retries=retry))

    def find_image(self, keyword: str) -> CommonsSearchResult | None:
        """Return the top licensed, readable image for `keyword`, or None. A failed request raises.

        A thumbnail that exhausts its retries is skipped, because Commons returns 429 for a file that it
        cannot render. A rate limit has the same status, so the result is then never None.
        """
        failures: list[Exception] = []
        try:
            for page in self._search_pages(keyword):
                info = next(iter(page.get("imageinfo", ())), {})
                fields = info.get("extmetadata") or {}
                metadata = {name: Markup(field["value"]).striptags() for name, field in fields.items()}
                if not ((licence := metadata.get("LicenseShortName")) and info.get("thumburl")):
                    continue
                try:
                    content = self._download_file(info["thumburl"])
                except requests.exceptions.RetryError as error:
                    failures.append(error)
                    if len(failures) == _MAX_THUMBNAIL_FAILURES:
                        break
                    continue
                if not (inspection := inspect_image(io.BytesIO(content))).error:
                    source = ", by ".join(filter(None, (info["descriptionurl"], metadata.get("Artist"))))
                    return CommonsSearchResult(page["title"], source, licence, content, inspection)
        except requests.RequestException as error:
            message = f"Wikimedia Commons gives no answer for {keyword!r}: {error}"
            raise UserError(f"{message}. Run the same command to resume") from error
        if failures:
            raise ThumbnailUnavailableError(keyword, failures[-1])
        return None

    def _search_pages(self, keyword: str) -> Iterator[dict[str, Any]]:
        # Quoting disables search operators. A keyword has only letters, digits and spaces.
        parameters = _SEARCH_PARAMETERS | {"gsrsearch": f'"{keyword}" filetype:bitmap'}
        continuation = {}
        for _ in range(_MAX_PAGES):
            body = self._query_api(parameters | continuation)
            # An empty result has no `query` key. A generator's pages are unordered.
            yield from sorted(body.get("query", {}).get("pages", ()), key=lambda page: page["index"])
            if not (continuation := body.get("continue")):
                return

    def _query_api(self, parameters: dict[str, Any]) -> dict[str, Any]:
        """Return the response body for `parameters`. The API reports errors in the body, with status 200."""
        error = {}
        for attempt in range(_MAX_ATTEMPTS):
            response = self._send_request(self._api_url, params=parameters)
            response.raise_for_status()
            if not (error := (body := response.json()).get("error")):
                return body
            if error["code"] not in ("maxlag", "ratelimited"):
                break
            retry_after = Retry().parse_retry_after(response.headers.get("Retry-After", "0"))
            time.sleep(max(retry_after, 10 * self._delay_seconds * 2**attempt))
        raise requests.RequestException(f"{error['code']}, {error.get('info')}")

    def _download_file(self, url: str) -> bytes:
        """Return the content at `url`, or empty bytes if the file is missing or too large."""
        with self._send_request(url, stream=True) as response:
            if response.status_code in (400, 404, 410):
                return b""
            response.raise_for_status()
            content = b""
            for chunk in response.iter_content(2**20):
                if len(content := content + chunk) > _MAX_DOWNLOAD_BYTES:
                    return b""
            return content

    def _send_request(self, url: str, **options: Any) -> requests.Response:
        time.sleep(self._delay_seconds)
        return self._session.get(url, timeout=_TIMEOUT_SECONDS, **options)
