from django.urls import path

from portal.audit import views

pages = [
    path("audit/", views.audit_page, name="audit"),
    path("audit/export/", views.export, name="export-audit"),
]
