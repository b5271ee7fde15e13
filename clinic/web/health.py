from django.db import DatabaseError
from django.http import HttpRequest, HttpResponse, JsonResponse

from clinic.models import Unit
from clinic.web.common.guard import ANYONE, allow


@allow(ANYONE)
def health(request: HttpRequest) -> HttpResponse:
    try:
        Unit.objects.exists()
    except DatabaseError:
        return JsonResponse({"status": "no database"}, status=503)
    return JsonResponse({"status": "ok"})
