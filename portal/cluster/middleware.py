from django.db import connection
from django.http import HttpRequest, HttpResponseBase
from django.utils.deprecation import MiddlewareMixin


class ReleaseConnection(MiddlewareMixin):
    """Django would keep the request's connection until a slow node has downloaded the whole answer."""

    def process_response(self, request: HttpRequest, response: HttpResponseBase) -> HttpResponseBase:
        if not connection.in_atomic_block:
            connection.close()
        return response
