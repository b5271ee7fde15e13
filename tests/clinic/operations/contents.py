"""What an installation gives its users, in a form that can be compared between processes."""

import json
from io import StringIO

from django.apps import apps
from django.core.management import call_command

from clinic.models import ModelVersion
from predictors.schema.kinds import KINDS

# Reading the rest, and restoring it, add to the audit log.
NOT_COMPARED = {"clinic.AuditEntry", "clinic.AuditedPatient", "clinic.Backup", "sessions.Session"}


def printed(*words):
    call_command(*words, stdout=(output := StringIO()))
    return output.getvalue()


def contents(at):
    tables = {
        model._meta.label: list(model._base_manager.order_by("pk").values())
        for model in apps.get_models(include_auto_created=True)
        if model._meta.label not in NOT_COMPARED
    }
    exports = {f"export of {kind}": printed("export_data", kind) for kind in KINDS}
    answers = {
        f"{version.family} prediction": json.loads(
            printed("predict", version.family, "--patient", version.patient.identifier, "--at", at, "--json")
        )
        for version in ModelVersion.objects.filter(status="approved")
    }
    return json.loads(json.dumps(tables | exports | answers, default=str))
