from collections.abc import Callable

from django.http import HttpRequest, HttpResponse

from federation.assets import CONTENT_SECURITY_POLICY

View = Callable[[HttpRequest], HttpResponse]


def protective_headers(get_response: View) -> View:
    def middleware(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        response.setdefault("Content-Security-Policy", CONTENT_SECURITY_POLICY)
        # A shared workstation must not keep a patient's images after logout.
        response.setdefault("Cache-Control", "no-store")
        return response

    return middleware
