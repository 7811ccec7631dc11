from django.urls import include, path
from drf_spectacular.views import SpectacularJSONAPIView

from portal.accounts.views import home
from portal.audit import urls as audit
from portal.cases import urls as cases
from portal.hospitals import urls as hospitals
from portal.offline import urls as offline
from portal.registry import urls as registry
from portal.runs import urls as runs

api = [
    *cases.api,
    *hospitals.api,
    *offline.api,
    *registry.api,
    *runs.api,
    path("schema/", SpectacularJSONAPIView.as_view(), name="schema"),
]

urlpatterns = [
    path("", home, name="home"),
    path("", include("portal.accounts.urls")),
    path("", include(audit.pages + cases.pages + hospitals.pages + registry.pages + runs.pages)),
    path("offline/", include(offline.pages)),
    path("api/v1/", include((api, "api"))),
    path("node/", include((hospitals.node + registry.node + runs.node, "node"))),
]

page_sockets = cases.sockets + runs.sockets
node_sockets = hospitals.node_sockets
