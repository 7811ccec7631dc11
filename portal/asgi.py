"""The ASGI application. `conferra serve` runs it, with the workers beside it."""

from channels.routing import ProtocolTypeRouter, URLRouter
from channels.security.websocket import AllowedHostsOriginValidator
from channels.sessions import CookieMiddleware
from django.conf import settings
from django.urls import path, re_path
from servestatic import ServeStaticASGI

from portal.urls import node_sockets, page_sockets
from portal.web.front import front
from portal.web.full_disk import OutsideViews
from portal.web.guard import Guard
from portal.web.handler import Handler

# Pages log in by cookie, so their sockets check the origin. Nodes send a credential and no origin.
_pages = AllowedHostsOriginValidator(CookieMiddleware(URLRouter(page_sockets)))
_sockets = URLRouter([path("node/", URLRouter(node_sockets)), re_path("", _pages)])
_http = ServeStaticASGI(Handler(), root=settings.STATICFILES_DIRS[0], prefix=settings.STATIC_URL, max_age=0)

application = front(OutsideViews(Guard(ProtocolTypeRouter({"http": _http, "websocket": _sockets}))))
