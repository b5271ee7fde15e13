"""The OpenAPI schema and its viewer. They hold no data, so they are open to anyone."""

from functools import cache

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.views.decorators.csrf import csrf_exempt
from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.utils import extend_schema
from drf_spectacular.views import SpectacularAPIView
from rest_framework.request import Request
from rest_framework.response import Response


@cache
def schema() -> dict[str, object]:
    return SchemaGenerator().get_schema(public=True)


class SchemaView(SpectacularAPIView):
    authentication_classes = ()
    throttle_classes = ()

    @extend_schema(exclude=True)
    def get(self, request: Request) -> Response:
        return Response(schema())


def docs(request: HttpRequest) -> HttpResponse:
    return render(request, "api/docs.html")


@csrf_exempt
def unknown(request: HttpRequest, rest: str = "") -> HttpResponse:
    """Django would redirect a path with no final slash, and clients follow that with a GET, storing nothing."""
    detail = "There is no such path. Paths end with a slash, and /api/docs/ lists them."
    return JsonResponse({"detail": detail}, status=404)
