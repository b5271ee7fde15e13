from django.urls import path
from rest_framework.routers import SimpleRouter

from clinic.api import reference
from clinic.api.feed import Feed

router = SimpleRouter(use_regex_path=False)
router.register("v1/readings", Feed, "readings")

app_name = "api"
urlpatterns = [
    path("schema/", reference.Schema.as_view(), name="schema"),
    path("docs/", reference.docs, name="docs"),
    *router.urls,
]
