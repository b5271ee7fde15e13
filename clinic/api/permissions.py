"""What a caller may do, and how often."""

from rest_framework.permissions import SAFE_METHODS, BasePermission
from rest_framework.request import Request
from rest_framework.throttling import SimpleRateThrottle

from clinic.models import Token


def is_device(request: Request) -> bool:
    return request.auth is not None and request.auth.is_device


class StatedRule(BasePermission):
    """Applies the endpoint's `roles`, `writers` and `device_actions`. One that states none is closed."""

    def has_permission(self, request: Request, view: object) -> bool:
        if is_device(request):
            self.message = "A device token can only POST to /api/v1/readings/."
            return getattr(view, "action", None) in getattr(view, "device_actions", ())
        if not request.user.is_authenticated:
            return False
        roles = getattr(view, "roles", ())
        if request.method not in SAFE_METHODS:
            if request.auth and request.auth.scope == Token.Scope.READ:
                self.message = "This token can only read."
                return False
            roles = getattr(view, "writers", None) or roles
        self.message = "Your roles do not allow this."
        return request.user.has_role(*roles)


class RateLimit(SimpleRateThrottle):
    """Each token and each signed-in user has an allowance of their own, so a runaway script stops only itself."""

    scope = "person"

    def allow_request(self, request: Request, view: object) -> bool:
        if is_device(request):
            self.num_requests, self.duration = self.parse_rate(self.THROTTLE_RATES["device"])
        return super().allow_request(request, view)

    def get_cache_key(self, request: Request, view: object) -> str:
        return f"rate:token:{request.auth.digest}" if request.auth else f"rate:user:{request.user.pk}"
