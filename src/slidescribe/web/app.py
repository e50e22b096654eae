"""The routes. Ids are any text, so they travel in the query and never in a path."""

import mimetypes
from pathlib import Path
from typing import Annotated

from fastapi import Body, FastAPI, Query, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse, Response
from fastapi.staticfiles import StaticFiles
from pydantic_core import to_json

from slidescribe.errors import SlidescribeError
from slidescribe.runs.exports.printable import printable_page
from slidescribe.runs.records import record_of
from slidescribe.runs.reviews import ConflictError
from slidescribe.web import editor
from slidescribe.web.case_view import case_view, tissue_view
from slidescribe.web.deciding import DecisionRequest, ruling_on
from slidescribe.web.desk import Desk, NotFoundError
from slidescribe.web.pyramid import as_jpeg

STATIC = Path(__file__).with_name("static")

_THUMBNAIL_PX = 192
_LARGEST_TILE_PX = 2**14
_HTTP_STATUS = {ConflictError: 409, NotFoundError: 404}
_Position = Annotated[int, Query(gt=-(2**31), lt=2**31)]


class _Json(Response):
    """Several times as fast as FastAPI's own encoding, which a long worklist would feel."""

    media_type = "application/json"

    def render(self, content: object) -> bytes:
        return to_json(content)


class _Jpeg(Response):
    media_type = "image/jpeg"


def review_app(desk: Desk) -> FastAPI:
    if not (STATIC / "vendor" / "openseadragon.min.js").is_file():
        raise SlidescribeError("This copy of Slidescribe lacks its slide viewer. Install it again with pip.")
    # FastAPI's documentation pages load from the internet, and its telemetry would carry report text.
    app = FastAPI(
        openapi_url=None, telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False}
    )

    @app.get("/api/worklist")
    def worklist() -> _Json:
        now = desk.current()
        about = {"run": now.run.folder.resolve().name, "model": now.run.model.name, "stamp": now.stamp}
        cases = now.worklist.rows(desk.reviews.latest())
        return _Json({**about, "cases": cases, "suggestions": editor.suggestions(now.run.vocabulary)})

    @app.get("/api/stamp")
    def stamp() -> _Json:
        return _Json(desk.current().stamp)

    @app.get("/api/case")
    def case(id: str) -> _Json:
        now = desk.current()
        return _Json(case_view(now, now.draft(id), desk.reviews.history(id)))

    @app.get("/api/tissue")
    def tissue(id: str) -> _Json:
        now = desk.current()
        return _Json(tissue_view(now, now.draft(id)))

    @app.post("/api/read-ahead")
    def read_ahead(id: Annotated[str, Body(embed=True)]) -> None:
        desk.current().read_ahead(id)

    @app.get("/api/tile")
    def tile(slide: str, downsample: int, column: int, row: int) -> _Jpeg:
        pyramid = desk.current().shelf.pyramid(slide)
        if not pyramid.has_tile(downsample, column, row):
            raise NotFoundError("The slide has no such tile.")
        return _Jpeg(pyramid.tile(downsample, column, row))

    @app.get("/api/thumbnail")
    def thumbnail(
        slide: str, left: _Position, top: _Position, side: Annotated[int, Query(ge=1, le=_LARGEST_TILE_PX)]
    ) -> _Jpeg:
        opened = desk.current().shelf.pyramid(slide).slide
        return _Jpeg(as_jpeg(opened.read_region(left, top, side, side, (_THUMBNAIL_PX, _THUMBNAIL_PX))))

    @app.post("/api/form/from-text")
    def form_from_text(text: Annotated[str, Body(embed=True, max_length=2**20)]) -> _Json:
        return _Json(editor.form_of_text(text, desk.current().run.vocabulary))

    @app.post("/api/form/from-fields")
    def form_from_fields(fields: editor.Fields) -> _Json:
        return _Json(editor.form_of_fields(fields, desk.current().run.vocabulary))

    @app.post("/api/decisions")
    def decide(request: DecisionRequest) -> _Json:
        now = desk.current()
        draft = now.draft(request.case)
        desk.reviews.add(ruling_on(draft, request, now.run.vocabulary), draft, now.run.model.fingerprint, request.after)
        return case(draft.id)

    @app.get("/print")
    def printable(id: str) -> HTMLResponse:
        now = desk.current()
        latest = next(reversed(desk.reviews.history(id)), None)
        return HTMLResponse(printable_page([record_of(now.draft(id), latest, now.run.vocabulary)]))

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
