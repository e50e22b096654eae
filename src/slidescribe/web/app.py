"""The routes. Ids are any text, so they travel in the query and never in a path."""

import mimetypes
from pathlib import Path
from typing import Annotated

from fastapi import Body, FastAPI, Query, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse, Response
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel
from pydantic_core import to_json

from slidescribe.errors import SlidescribeError
from slidescribe.runs.reviews import ConflictError
from slidescribe.web import editor
from slidescribe.web.pyramid import as_jpeg
from slidescribe.web.review_session import ReviewSession
from slidescribe.web.run_snapshot import RunSnapshot
from slidescribe.web.session import NotFoundError, Session
from slidescribe.web.validation import DecisionRequest

STATIC = Path(__file__).with_name("static")

_THUMBNAIL_PX = 192
_LARGEST_TILE_PX = 2**14
_HTTP_STATUS = {ConflictError: 409, NotFoundError: 404}
_Position = Annotated[int, Query(gt=-(2**31), lt=2**31)]


class _Json(Response):
    """A JSON response encoded by pydantic-core, which is several times as fast as FastAPI's default."""

    media_type = "application/json"

    def render(self, content: object) -> bytes:
        return to_json(content)


class _PollRequest(BaseModel, str_max_length=4000):
    tab: str
    reviewer: str
    case: str
    since: int
    """The number of the last decision that the page knows of."""


class _TypedText(BaseModel, str_max_length=2**20):
    text: str
    organ: str | None = None
    procedure: str | None = None


class _Jpeg(Response):
    media_type = "image/jpeg"


def review_app(session: Session) -> FastAPI:
    if not (STATIC / "vendor" / "openseadragon.min.js").is_file():
        raise SlidescribeError("This copy of Slidescribe lacks its slide viewer. Install it again with pip.")
    # FastAPI's documentation pages load from the internet, and its telemetry would carry report text.
    app = FastAPI(
        openapi_url=None, telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False}
    )

    @app.get("/api/worklist")
    def worklist() -> _Json:
        return _Json(session.worklist())

    @app.post("/api/poll")
    def poll(request: _PollRequest) -> _Json:
        others = session.presence(request.tab, request.case, request.reviewer)
        return _Json(session.changes(request.since) | {"open_elsewhere": others})

    @app.get("/api/case")
    def case(id: str) -> _Json:
        return _Json(session.case(id))

    @app.post("/api/prefetch")
    def prefetch(id: Annotated[str, Body(embed=True)]) -> None:
        session.prefetch(id)

    @app.get("/api/tile")
    def tile(slide: str, downsample: int, column: int, row: int) -> _Jpeg:
        pyramid = session.slide_cache.pyramid(slide)
        if not pyramid.has_tile(downsample, column, row):
            raise NotFoundError("The slide has no such tile.")
        return _Jpeg(pyramid.tile(downsample, column, row))

    @app.get("/api/thumbnail")
    def thumbnail(
        slide: str, left: _Position, top: _Position, side: Annotated[int, Query(ge=1, le=_LARGEST_TILE_PX)]
    ) -> _Jpeg:
        opened = session.slide_cache.pyramid(slide).slide
        return _Jpeg(as_jpeg(opened.read_region(left, top, side, side, (_THUMBNAIL_PX, _THUMBNAIL_PX))))

    if isinstance(session, ReviewSession):
        _add_deciding_routes(app, session)

    @app.exception_handler(SlidescribeError)
    def refuse(_: Request, error: SlidescribeError) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, _HTTP_STATUS.get(type(error), 400))

    @app.exception_handler(RequestValidationError)
    def refuse_malformed(_: Request, error: RequestValidationError) -> JSONResponse:
        first = error.errors()[0]
        return JSONResponse({"detail": f"Check the {first['loc'][-1]}: {first['msg']}."}, 422)

    # Windows' registry may call a script plain text, which no browser runs as a module.
    mimetypes.add_type("text/javascript", ".js")
    app.mount("/", StaticFiles(directory=STATIC, html=True))
    return app


def _add_deciding_routes(app: FastAPI, session: ReviewSession) -> None:
    @app.get("/api/tissue")
    def tissue(id: str) -> _Json:
        return _Json(session.current(id).tissue_view(id))

    @app.post("/api/form/from-text")
    def form_from_text(typed: _TypedText) -> _Json:
        return _Json(editor.form_of_typed_text(typed.text, typed.organ, typed.procedure, session.current().vocabulary))

    @app.post("/api/form/from-fields")
    def form_from_fields(fields: editor.FormFields) -> _Json:
        return _Json(editor.form_of_fields(fields, session.current().vocabulary))

    @app.post("/api/decisions")
    def decide(request: DecisionRequest, since: int = 0) -> _Json:
        snapshot = session.current(request.case)
        snapshot.decide(request)
        return _Json(snapshot.case_view(request.case) | {"changes": session.changes(since)})

    @app.get("/print")
    def printable(id: str) -> HTMLResponse:
        if not isinstance(snapshot := session.current(id), RunSnapshot):
            raise NotFoundError("Only a run's reports can be printed.")
        return HTMLResponse(snapshot.printable(id))
