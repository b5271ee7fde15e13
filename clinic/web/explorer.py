"""The Kaplan-Meier explorer. It reads the cohort stored with a model, and never the sessions or labs."""

import csv
from dataclasses import dataclass
from typing import Any

import numpy as np
from django import forms
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path

from clinic import access, audit
from clinic.models import ModelReport, ModelVersion, User
from clinic.web.guard import allow
from predictors.prognosis.curves import Comparison, compare
from predictors.prognosis.factors import FACTORS, RISK_GROUPS
from predictors.prognosis.study import RISK_GROUP, Study

TABLES = {"curves": Comparison.steps, "at-risk": Comparison.at_risk, "summary": Comparison.summary}


class Filters(forms.Form):
    by = forms.ChoiceField(label="Group by", required=False)
    unit = forms.ModelChoiceField(None, required=False, empty_label="All my units")
    start = forms.DateField(label="Entered from", required=False, widget=forms.DateInput({"type": "date"}))
    end = forms.DateField(label="Entered until", required=False, widget=forms.DateInput({"type": "date"}))

    def __init__(self, request: HttpRequest, study: Study) -> None:
        super().__init__(request.GET)
        factors = [(code, factor.label) for code, factor in FACTORS.items() if code in study.levels]
        self.fields["by"].choices = [(RISK_GROUP, "Risk group"), *factors]
        self.fields["unit"].queryset = access.units(request.user)

    def clean(self) -> dict[str, Any]:
        start, end = self.cleaned_data.get("start"), self.cleaned_data.get("end")
        if start and end and end < start:
            self.add_error("end", "The period ends before it begins.")
        return self.cleaned_data


@dataclass(frozen=True)
class Exploration:
    title: str
    groups: Comparison
    # Patients within the filters who lack the factor.
    not_recorded: int


@allow(access.NEPHROLOGISTS)
def explorer(request: HttpRequest) -> HttpResponse:
    context: dict[str, Any] = {}
    if source := _source(request.user):
        version, study = source
        filters = Filters(request, study)
        context = {"version": version, "filters": filters}
        if filters.is_valid() and (found := _explore(request, study, filters.cleaned_data)):
            groups = found.groups
            context |= {
                "found": found,
                "blocks": [groups.chart(found.title), groups.at_risk(), groups.summary()],
            }
            audit.record(request.user, audit.Action.VIEW, "Survival explorer")
    return render(request, "prognosis/explorer.html", context)


@allow(access.NEPHROLOGISTS)
def download(request: HttpRequest, table: str) -> HttpResponse:
    if table not in TABLES or not (source := _source(request.user)):
        raise Http404
    filters = Filters(request, source[1])
    if not filters.is_valid() or not (found := _explore(request, source[1], filters.cleaned_data)):
        raise Http404
    sheet = TABLES[table](found.groups)
    disposition = f'attachment; filename="survival-{table}.csv"'
    response = HttpResponse(
        content_type="text/csv; charset=utf-8", headers={"Content-Disposition": disposition}
    )
    # Without the mark, Excel misreads the dashes in intervals.
    response.write("\N{BYTE ORDER MARK}")
    csv.writer(response).writerows([sheet.columns, *sheet.rows])
    audit.record(request.user, audit.Action.EXPORT, f"Survival explorer: {sheet.title}")
    return response


def _source(user: User) -> tuple[ModelVersion, Study] | None:
    """The approved model's cohort; until there is one, the latest candidate's."""
    versions = access.model_versions(user).filter(family="mortality").order_by("-pk")
    status = ModelVersion.Status
    version = (
        versions.filter(status=status.APPROVED).first() or versions.filter(status=status.CANDIDATE).first()
    )
    if version is None:
        return None
    details = ModelReport.objects.values_list("details", flat=True).get(version=version)
    return version, Study(**details["study"])


def _explore(request: HttpRequest, study: Study, chosen: dict[str, Any]) -> Exploration | None:
    patients = access.patients(request.user)
    if chosen["unit"]:
        patients = patients.filter(unit=chosen["unit"])
    visible = set(patients.values_list("identifier", flat=True))
    by = chosen["by"] or RISK_GROUP
    entered, days, died, level = study.columns(by)
    rows = np.array([identifier in visible for identifier in study.patient_ids])
    if chosen["start"]:
        rows &= entered >= np.datetime64(chosen["start"])
    if chosen["end"]:
        rows &= entered <= np.datetime64(chosen["end"])
    factor = FACTORS[by].shown_by(request.unit.lab) if by in FACTORS else None
    title = f"Survival by {factor.label} at entry" if factor else "Survival by out-of-fold risk group"
    names = factor.levels if factor else RISK_GROUPS
    groups = compare(days[rows], died[rows], level[rows], names, out_of_fold=not factor)
    return Exploration(title, groups, int((level[rows] >= len(names)).sum())) if groups.curves else None


urlpatterns = [
    path("survival/", explorer, name="explorer"),
    path("survival/<slug:table>.csv", download, name="explorer-download"),
]
