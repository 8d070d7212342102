"""The page's addresses. They hold no data, so they need no token."""

from mimetypes import guess_type

from fastapi import APIRouter, Response
from fastapi.responses import HTMLResponse

from initlab_api.dependencies import ServiceDep
from initlab_api.page.assets import VEGA, assets, load_vega
from initlab_shared.errors import NotFound

router = APIRouter(include_in_schema=False)

POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'"
)
_VIEWS = (
    "/",
    "/experiments",
    "/experiments/new",
    "/experiments/{id:int}",
    "/jobs",
    "/jobs/{id:int}",
    "/analyses",
    "/analyses/{id:int}",
    "/workers",
)


async def get_page() -> Response:
    headers = {"Content-Security-Policy": POLICY, "Cache-Control": "no-cache"}
    return HTMLResponse(assets().shell, headers=headers)


for _view in _VIEWS:
    router.add_api_route(_view, get_page)


@router.get("/assets/{release}/{name:path}")
async def get_asset(release: str, name: str, service: ServiceDep) -> Response:
    if name == VEGA:
        await load_vega(service.settings.home)
    if release != assets().release or name not in assets().files:
        raise NotFound("This release of the page has no such file. Reload the page.")
    headers = {"Cache-Control": "max-age=31536000, immutable"}
    return Response(assets().files[name], 200, headers, guess_type(name)[0])
