from django.urls import path
from rest_framework.routers import SimpleRouter

from portal.offline import views
from portal.offline.api import OfflineViewSet

pages = [
    path("", views.page, name="offline"),
    path("manifest.json", views.manifest, name="offline-manifest"),
    path("service-worker.js", views.service_worker, name="offline-service-worker"),
    path("standing/", views.standing, name="offline-standing"),
    path("files/<slug:release>/<path:name>", views.file, name="offline-file"),
]

_router = SimpleRouter()
_router.register("offline", OfflineViewSet, basename="offline")
api = _router.urls
