"""A browser trades the token for a cookie."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import RedirectResponse

from harnest_otel.console.access import COOKIE, SESSION_SECONDS
from harnest_otel.console.paths import OWN_PATH, SIGN_IN, SIGN_OUT
from harnest_otel.console.rendering import render
from harnest_otel.console.serving import TheSite
from harnest_otel.store.coordination import sessions

router = APIRouter(include_in_schema=False)


@router.get(SIGN_IN)
def form(request: Request, to: str = "/", unsaved: bool = False) -> Response:
    if request.scope["admitted"]:
        return _onward(to)
    return render(request, "sign_in", to=to, refused=False, unsaved=unsaved)


@router.post(SIGN_IN)
def sign_in(
    request: Request, site: TheSite, token: Annotated[str, Form()] = "", to: Annotated[str, Form()] = "/"
) -> Response:
    if not site.access.is_token(token.strip().encode()):
        return render(request, "sign_in", status=403, to=to, refused=True, unsaved="unsaved" in request.query_params)
    response = _onward(to)
    # Behind a proxy that ends TLS, only the origin tells of it.
    secure = request.headers.get("origin", request.scope["scheme"]).startswith("https")
    session, path = site.access.new_session(), site.access.external_url.prefix or "/"
    # The cookie is lax, so that a link in an alert arrives signed in.
    response.set_cookie(COOKIE, session, SESSION_SECONDS, path=path, secure=secure, httponly=True, samesite="lax")
    return response


@router.post(SIGN_OUT)
def sign_out(request: Request, site: TheSite) -> Response:
    if session_id := site.access.session_id(request):
        with site.database.write() as transaction:
            sessions.end(transaction, session_id, SESSION_SECONDS)
    response = RedirectResponse(SIGN_IN, 303)
    response.delete_cookie(COOKIE, path=site.access.external_url.prefix or "/")
    return response


def _onward(to: str) -> Response:
    return RedirectResponse(to if OWN_PATH.fullmatch(to) else "/", 303)
