"""Dropping a file, answering what it cannot settle, and importing it."""

from django.urls import path

from clinic.web.uploads import files, views

_UPLOAD = "uploads/<int:upload>/"

urlpatterns = [
    path("uploads/", views.upload_list, name="uploads"),
    path("uploads/templates/<slug:kind>.csv", files.template, name="upload-template"),
    path("uploads/samples/<str:name>", files.sample, name="upload-sample"),
    path(_UPLOAD, views.upload_page, name="upload"),
    path(_UPLOAD + "columns/", views.columns, name="upload-columns"),
    path(_UPLOAD + "import/", views.accept, name="upload-accept"),
    path(_UPLOAD + "discard/", views.discard, name="upload-discard"),
    path(_UPLOAD + "undo/", views.undo, name="upload-undo"),
    path(_UPLOAD + "again/", views.try_again, name="upload-again"),
    path(_UPLOAD + "source/", files.source, name="upload-source"),
    path(_UPLOAD + "rejected/", files.rejected, name="upload-rejected"),
]
