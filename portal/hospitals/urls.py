from django.urls import path
from rest_framework.routers import SimpleRouter

from portal.hospitals import node_api, views
from portal.hospitals.api import HospitalViewSet
from portal.hospitals.consumers import NodeConsumer

pages = [
    path("hospitals/", views.hospital_list, name="hospitals"),
    path("hospitals/<int:hospital_id>/", views.hospital_page, name="hospital"),
    path("hospitals/<int:hospital_id>/join-code/", views.join_code, name="join-code"),
    path("hospitals/<int:hospital_id>/revoke/", views.revoke, name="revoke-node"),
]

_router = SimpleRouter()
_router.register("hospitals", HospitalViewSet)
api = _router.urls

node = [
    path("enrol", node_api.enrol, name="enrol"),
    path("heartbeat", node_api.heartbeat, name="heartbeat"),
    path("tasks", node_api.tasks, name="tasks"),
]
node_sockets = [path("socket", NodeConsumer.as_asgi())]
