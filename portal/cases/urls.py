from django.urls import path
from rest_framework.routers import SimpleRouter

from portal.cases import views
from portal.cases.api import AgreementView, CaseViewSet
from portal.cases.consumers import CaseConsumer, WorklistConsumer

pages = [
    path("cases/", views.worklist_page, name="cases"),
    path("cases/new/", views.upload_page, name="new-case"),
    path("cases/<uuid:case_id>/", views.reading_room, name="case"),
    path("cases/samples/<slug:task_name>/<int:number>/", views.sample_file, name="sample"),
    path("cases/samples/<slug:task_name>/<int:number>/thumbnail/", views.sample_thumbnail, name="thumbnail"),
    path("agreement/", views.agreement_page, name="agreement"),
]

_router = SimpleRouter()
_router.register("cases", CaseViewSet)
api = [*_router.urls, path("agreement/", AgreementView.as_view(), name="agreement")]

sockets = [
    path("cases/socket", WorklistConsumer.as_asgi()),
    path("cases/<uuid:case_id>/socket", CaseConsumer.as_asgi()),
]
