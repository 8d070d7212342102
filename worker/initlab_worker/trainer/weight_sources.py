"""Weights from the Hugging Face Hub, fetched as an anonymous visitor would."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import httpx2
from huggingface_hub import constants, errors, get_hf_file_metadata, hf_hub_download, hf_hub_url
from huggingface_hub.utils.tqdm import tqdm

from initlab_shared import limits
from initlab_shared.errors import Invalid, NotFound, TooLarge, Unavailable
from initlab_shared.specs.analyses import Source

DEFAULT_FILE = "model.safetensors"


def fetch(source: Source, progress: Callable[[], None]) -> Path:
    """The source's file in the Hub's local cache. `progress` is called as bytes arrive.

    The worker's own token is never sent: it would open its private repositories to every user.
    """
    assert source.hub is not None
    file = source.file or DEFAULT_FILE
    try:
        return _download(source.hub, file, source.revision, progress)
    except errors.HFValidationError as error:
        raise Invalid(str(error), field="source.hub") from error
    except errors.RevisionNotFoundError as error:
        message = f"{source.hub} has no revision {source.revision!r}."
        raise NotFound(message, field="source.revision") from error
    except errors.RemoteEntryNotFoundError as error:
        message = f"{source.hub} has no {file}. Name one of its safetensors files as `file`."
        raise NotFound(message, field="source.file") from error
    except errors.HfHubHTTPError as error:
        if (status := error.response.status_code) not in (401, 403, 404):
            raise Unavailable(f"The Hugging Face Hub answered {status}. Try later.") from error
        message = f"{source.hub} is not a public repository. Upload private or gated weights."
        raise NotFound(message, field="source.hub") from error
    except (httpx2.HTTPError, errors.LocalEntryNotFoundError, errors.FileMetadataError) as error:
        message = "The worker cannot reach the Hugging Face Hub. Try later, or upload the file."
        raise Unavailable(message) from error


def _download(
    repository: str, file: str, revision: str | None, progress: Callable[[], None]
) -> Path:
    class Reporting(tqdm):
        def __init__(self, **options: Any) -> None:
            super().__init__(**options | {"disable": True})  # type: ignore[no-untyped-call]

        def update(self, n: float | None = 1) -> None:
            progress()

    # Asked first, since a download that is refused returns any copy in the cache, private or not.
    if not constants.HF_HUB_OFFLINE:
        url = hf_hub_url(repository, file, revision=revision)
        _check_size(get_hf_file_metadata(url, token=False).size or 0)
    path = Path(
        hf_hub_download(repository, file, revision=revision, token=False, tqdm_class=Reporting)
    )
    _check_size(path.stat().st_size)
    return path


def _check_size(size: int) -> None:
    if size > limits.UPLOAD_BYTES:
        message = f"The file has {size:,} bytes, and the limit is {limits.UPLOAD_BYTES:,}."
        raise TooLarge(message, field="source.file")
