"""JSON replies that skip FastAPI's second validation of data from the store."""

from collections.abc import Mapping
from typing import Any

import orjson
from fastapi import Response
from pydantic import BaseModel


def to_json(content: Any) -> bytes:
    return orjson.dumps(
        content,
        default=_plain,
        option=orjson.OPT_UTC_Z | orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS,
    )


def reply(content: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    """Declare the shape in the route's `response_model`. The tests check replies against it."""
    return Response(to_json(content), status, headers, "application/json")


def _plain(model: BaseModel) -> Any:
    return model.model_dump()
