"""MLflow's server as ``cadsearch ui`` runs it: without the Assistant, and keeping saved views.

MLflow has a setting for neither, so this is a plugin around its application.
"""

from collections.abc import Awaitable, Callable
from importlib.resources import files
from typing import Any

from starlette.middleware.base import BaseHTTPMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse

from cadsearch.tracking import internals

_ASSISTANT = "/mlflow/assistant"  # it can run commands, and talk to outside providers


def create_app() -> Any:
    return BaseHTTPMiddleware(internals.server_app(), _answer)


async def _answer(request: Request, mlflow: Callable[[Request], Awaitable[Any]]) -> Any:
    if _ASSISTANT in request.url.path:
        return JSONResponse({"detail": "cadsearch ui turns the Assistant off."}, 403)
    answer = await mlflow(request)
    if request.url.path != "/" or answer.status_code != 200:
        return answer
    page = b"".join([part async for part in answer.body_iterator]).decode()
    script = files(__package__).joinpath("ui_app.js").read_text()
    kept = {name: value for name, value in answer.headers.items() if name.startswith("x-")}
    return HTMLResponse(page.replace("<head>", f"<head><script>{script}</script>", 1), headers=kept)
