"""The audit log. The admin may type a patient's ID, and learns who looked but nothing about the patient."""

from datetime import date, datetime, time

from django import forms
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db.models import Count, Max, Q, QuerySet
from django.http import HttpResponse
from django.shortcuts import render
from django.utils import timezone

from clinic.accounts import access, audit
from clinic.models import AuditedPatient, AuditEntry, Patient, User
from clinic.web.common.guard import allow
from clinic.web.common.paging import PAGE_ROWS
from clinic.web.common.requests import SignedInRequest


def _day(label: str) -> forms.DateField:
    limits = [MinValueValidator(date(2000, 1, 1)), MaxValueValidator(date(2999, 1, 1))]
    return forms.DateField(
        label=label, required=False, validators=limits, widget=forms.DateInput({"type": "date"})
    )


class Search(forms.Form):
    patient = forms.CharField(
        label="Patient ID", required=False, max_length=64, widget=forms.TextInput({"autocomplete": "off"})
    )
    user = forms.ModelChoiceField(User.objects.order_by("username"), required=False, empty_label="Anyone")
    action = forms.ChoiceField(choices=[("", "Any"), *audit.Action.choices], required=False)
    since, until = _day("From"), _day("To")
    # The log grows for years, so it is paged by key and never counted.
    before = forms.IntegerField(required=False, min_value=1, widget=forms.HiddenInput)

    def entries(self) -> QuerySet[AuditEntry]:
        asked = self.cleaned_data
        conditions = {
            "user": asked["user"],
            "action": asked["action"],
            "at__gte": asked["since"] and timezone.make_aware(datetime.combine(asked["since"], time.min)),
            "at__lte": asked["until"] and timezone.make_aware(datetime.combine(asked["until"], time.max)),
        }
        found = AuditEntry.objects.filter(**{lookup: value for lookup, value in conditions.items() if value})
        if identifier := asked["patient"]:
            key = Patient.objects.filter(identifier=identifier).values_list("pk", flat=True).first()
            mentions = AuditedPatient.objects.filter(Q(patient=key or 0) | Q(former_identifier=identifier))
            found = found.filter(pk__in=mentions.values("entry"))
        return found


@allow(access.ADMINS)
def audit_log(request: SignedInRequest) -> HttpResponse:
    form = Search(request.GET)
    if not form.is_valid():
        return render(request, "administration/audit.html", {"form": form})
    found, before = form.entries(), form.cleaned_data["before"]
    shown = found.filter(pk__lt=before) if before else found
    rows = list(shown.select_related("user").order_by("-pk")[: PAGE_ROWS + 1])
    counts = dict(
        AuditedPatient.objects.filter(entry__in=rows).values_list("entry").annotate(Count("pk")).order_by()
    )
    context = {
        "form": form,
        "rows": [(entry, counts.get(entry.pk)) for entry in rows[:PAGE_ROWS]],
        "older": rows[-2].pk if len(rows) > PAGE_ROWS else None,
        "zone": timezone.get_current_timezone_name(),
    }
    if form.cleaned_data["patient"]:
        context["people"] = list(_by_person(found))
        audit.record(request.user, audit.Action.ADMINISTER, "Searched the audit log for a patient")
    return render(request, "administration/audit.html", context)


def _by_person(entries: QuerySet[AuditEntry]) -> QuerySet:
    counts = {f"{action}s": Count("pk", filter=Q(action=action)) for action in ("view", "change", "export")}
    return entries.values("user__username").annotate(last=Max("at"), **counts).order_by("-last")
