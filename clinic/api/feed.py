"""The machines' feed."""

from clinic import access
from clinic.api.endpoint import Endpoint


class Feed(Endpoint):
    roles = access.CLINICIANS
    device_actions = ("create",)
