"""A version's model file, in Django's storage so that workers on other machines can reach it."""

from hashlib import sha256

from django.core.files.base import ContentFile

from clinic.models import ModelVersion
from clinic.refusal import Refusal


class UnusableModelFile(Refusal):
    def __init__(self, version: ModelVersion, why: str) -> None:
        super().__init__(
            f"The file of model {version.pk}, {version.file.name}, cannot be used: {why}. "
            "Restore it from a backup, or train a new model."
        )


def write(version: ModelVersion, data: bytes) -> None:
    version.sha256 = sha256(data).hexdigest()
    version.file.save(f"{version.family}-{version.sha256[:16]}.safetensors", ContentFile(data), save=False)


def read(version: ModelVersion) -> bytes:
    try:
        with version.file.storage.open(version.file.name) as file:
            data: bytes = file.read()
    except FileNotFoundError:
        raise UnusableModelFile(version, "it is missing") from None

    if sha256(data).hexdigest() != version.sha256:
        raise UnusableModelFile(version, "it has been cut short or altered")
    return data
