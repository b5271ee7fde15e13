"""The Models pages: what is in use, each version's report, and the nephrologist's decisions."""

from django.urls import path

from clinic.web.models import decisions, overview, report

urlpatterns = [
    path("models/", overview.overview, name="models"),
    path("models/approve/", decisions.approve_several, name="models-approve"),
    path("models/<int:version>/", report.report, name="model"),
    path("models/<int:version>/approve/", decisions.approve, name="model-approve"),
    path("models/<int:version>/withdraw/", decisions.withdraw, name="model-withdraw"),
    path("models/<slug:family>/", overview.versions, name="model-family"),
    path("models/<slug:family>/train/", decisions.train, name="model-train"),
]
