from rest_framework.routers import SimpleRouter

from clinic.api.feed import Feed

router = SimpleRouter(use_regex_path=False)
router.register("v1/readings", Feed, "readings")

app_name = "api"
urlpatterns = router.urls
