"""The unit as a whole: the monthly review list, trends and settings."""

from django.urls import path

from clinic.web.unit import review, settings, trends

urlpatterns = [
    path("unit/", review.review, name="unit-review"),
    path("unit/trends/", trends.trends, name="unit-trends"),
    path("unit/<int:unit>/settings/", settings.edit, name="unit-settings"),
]
