"""Downloading one file over HTTP, with progress."""

from collections.abc import Callable
from pathlib import Path

import httpx2

OnBytes = Callable[[int, int | None], object]
"""Called with the bytes downloaded so far, and the total if it is known. It may raise to cancel."""

_TIMEOUT = httpx2.Timeout(15, connect=4)


class DownloadFailed(Exception):
    """Its message is a clause that gives the reason. It omits the URL, which may hold a secret."""


def download(url: str, target: Path, max_bytes: int, on_bytes: OnBytes) -> None:
    """Write the file to `target`, which the caller verifies. Raises `DownloadFailed`, `OSError`."""
    # The bytes are stored as sent, since some servers declare a .tar.gz as gzip-encoded.
    headers = {"accept-encoding": "identity"}
    try:
        with (
            httpx2.stream(
                "GET", url, headers=headers, follow_redirects=True, timeout=_TIMEOUT
            ) as reply,
            target.open("wb") as file,
        ):
            if not reply.is_success:
                raise DownloadFailed(f"it answered {reply.status_code}")
            total = int(reply.headers.get("content-length", 0)) or None
            for chunk in reply.iter_raw():
                if file.tell() + len(chunk) > max_bytes:
                    raise DownloadFailed(f"it sent more than {max_bytes:,} bytes")
                file.write(chunk)
                on_bytes(file.tell(), total)
    except httpx2.HTTPError as error:
        raise DownloadFailed(str(error) or type(error).__name__) from None
