from django.urls import path
from rest_framework.routers import SimpleRouter

from clinic.api import jobs, modelling, records, reference, uploads

ENDPOINTS = {
    "patients": records.Patients,
    "sessions": records.Sessions,
    "readings": records.Readings,
    "labs": records.Labs,
    "bcm": records.Bcm,
    "dry_weights": records.DryWeights,
    "outcomes": records.Outcomes,
    "uploads": uploads.Uploads,
    "jobs": jobs.Jobs,
    "models": modelling.Models,
    "predictions": modelling.Predictions,
}

router = SimpleRouter(use_regex_path=False)
for name, endpoint in ENDPOINTS.items():
    router.register(f"v1/{name}", endpoint, name)

app_name = "api"
urlpatterns = [
    path("schema/", reference.Schema.as_view(), name="schema"),
    path("docs/", reference.docs, name="docs"),
    *router.urls,
    path("v1/", reference.unknown, name="root"),
    path("v1/<path:rest>", reference.unknown, name="unknown"),
]
