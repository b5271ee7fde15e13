from django.urls import include, path

urlpatterns = [path("", include("clinic.web.urls"))]
