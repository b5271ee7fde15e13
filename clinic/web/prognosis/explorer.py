"""The Kaplan-Meier explorer. It counts stored follow-up rows, and never reads the sessions or labs."""

import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from django import forms
from django.db.models import Case, Count, Exists, Expression, F, OuterRef, Subquery, Value, When
from django.db.models.lookups import GreaterThanOrEqual, LessThan
from django.http import Http404, HttpResponse, StreamingHttpResponse
from django.shortcuts import render

from clinic.accounts import access, audit
from clinic.models import FollowUp, ModelVersion, RiskGroup, Stale, User
from clinic.web.common.downloads import csv_download
from clinic.web.common.guard import allow
from clinic.web.common.requests import SignedInRequest
from predictors.prognosis.curves import Comparison, compare
from predictors.prognosis.factors import FACTORS, RISK_GROUPS
from predictors.reporting.report import Chart, Table

RISK_GROUP, EVERYONE = "risk_group", "everyone"
TABLES = {
    "curves": Comparison.steps,
    "at-risk": Comparison.at_risk,
    "summary": Comparison.summary,
    "risk": Comparison.risks,
}
KAPLAN_MEIER, INCIDENCE = "kaplan_meier", "incidence"
CURVES = [(KAPLAN_MEIER, "Kaplan-Meier"), (INCIDENCE, "Risk of death")]


class Filters(forms.Form):
    """Which patients to follow, and what to group them by."""

    curves = forms.ChoiceField(label="Curves", choices=CURVES, required=False)
    start = forms.DateField(label="Entered from", required=False, widget=forms.DateInput({"type": "date"}))
    end = forms.DateField(label="Entered until", required=False, widget=forms.DateInput({"type": "date"}))

    def __init__(self, request: SignedInRequest) -> None:
        super().__init__(request.GET)
        self.request = request
        self.version = _grouping_version(request.user)

        self.groupings = [
            *([(RISK_GROUP, "Risk group")] if self.version else []),
            (EVERYONE, "All patients"),
            *((code, factor.shown_by(request.unit.lab).label) for code, factor in FACTORS.items()),
        ]
        self.fields["by"] = forms.ChoiceField(label="Group by", choices=self.groupings, required=False)
        self.fields["unit"] = forms.ModelChoiceField(
            access.units(request.user), required=False, empty_label="All my units"
        )
        self.order_fields(["by", "curves", "unit"])

    def clean_by(self) -> str:
        first, _ = self.groupings[0]
        return self.cleaned_data["by"] or first

    def clean(self) -> dict[str, Any]:
        start, end = self.cleaned_data.get("start"), self.cleaned_data.get("end")
        if start and end and end < start:
            self.add_error("end", "The period ends before it begins.")
        return self.cleaned_data


@dataclass(frozen=True)
class Exploration:
    # Completes "Survival …", as in "of all patients".
    subject: str
    groups: Comparison
    # Patients within the filters who are in no curve: those with no group, and those who left too early.
    ungrouped: int
    left_before_records: int

    def blocks(self, curves: str) -> list[Chart | Table]:
        """Either kind of curve comes with the share who died, which survival alone would overstate."""
        groups = self.groups
        if curves == INCIDENCE:
            return [groups.incidence_chart(f"Risk of death {self.subject}"), groups.at_risk(), groups.risks()]

        blocks: list[Chart | Table] = [
            groups.chart(f"Survival {self.subject}"),
            groups.at_risk(),
            groups.summary(),
        ]
        return [*blocks, groups.risks()] if groups.transplants else blocks


@allow(access.NEPHROLOGISTS)
def explorer(request: SignedInRequest) -> HttpResponse:
    filters, patients = Filters(request), access.patients(request.user)
    context = {
        "filters": filters,
        "anyone_followed": FollowUp.objects.filter(patient__in=patients).exists(),
        "is_behind": Stale.objects.filter(topic="mortality", patient__in=patients).exists(),
    }
    if filters.is_valid() and (found := _explore(filters)):
        curves = filters.cleaned_data["curves"] or KAPLAN_MEIER
        context |= {"found": found, "blocks": found.blocks(curves), "is_kaplan_meier": curves == KAPLAN_MEIER}
        audit.record(request.user, audit.Action.VIEW, "Survival explorer")
    return render(request, "prognosis/explorer.html", context)


@allow(access.NEPHROLOGISTS)
def download(request: SignedInRequest, table: str) -> StreamingHttpResponse:
    filters = Filters(request)
    if table not in TABLES or not filters.is_valid() or not (found := _explore(filters)):
        raise Http404

    sheet = TABLES[table](found.groups)
    text = io.StringIO()
    csv.writer(text).writerows([sheet.columns, *sheet.rows])
    audit.record(request.user, audit.Action.EXPORT, f"Survival explorer: {sheet.title}")
    return csv_download(f"survival-{table}", [text.getvalue()])


def _grouping_version(user: User) -> ModelVersion | None:
    """The approved model; until there is one, the latest candidate. Noise has no groups to draw."""
    has_groups = Exists(RiskGroup.objects.filter(version=OuterRef("pk")))
    versions = access.model_versions(user).filter(has_groups, family="mortality").order_by("-pk")
    status = ModelVersion.Status
    return versions.filter(status=status.APPROVED).first() or versions.filter(status=status.CANDIDATE).first()


def _grouping(filters: Filters) -> tuple[str, Sequence[str], Expression | Subquery]:
    """The end of a title, the groups' names, and each patient's place among them: null for one in no group."""
    by = filters.cleaned_data["by"]
    if by == EVERYONE:
        return "of all patients", ["All patients"], Value(0)

    if by == RISK_GROUP:
        # Older records, imported since training, move an entry to before the values that set the group.
        groups = RiskGroup.objects.filter(
            version=filters.version, patient=OuterRef("patient"), entered__lte=OuterRef("entered")
        )
        return "by out-of-fold risk group", RISK_GROUPS, Subquery(groups.values("group"))

    factor = FACTORS[by].shown_by(filters.request.unit.lab)
    level = Case(When(LessThan(F(by), factor.cut), 0), When(GreaterThanOrEqual(F(by), factor.cut), 1))
    return f"by {factor.label} at entry", factor.levels, level


def _explore(filters: Filters) -> Exploration | None:
    """The curves of the patients within the filters, or None where no group has anyone."""
    lookups = {"unit": "patient__unit", "start": "entered__gte", "end": "entered__lte"}
    chosen = {lookup: value for name, lookup in lookups.items() if (value := filters.cleaned_data[name])}
    rows = FollowUp.objects.filter(patient__in=access.patients(filters.request.user), **chosen)
    subject, names, level = _grouping(filters)

    # The database counts, so the rows read are bounded by the days of follow-up and not by the patients.
    columns = ("left_before_records", "level", "days", "died", "transplanted")
    counts = rows.annotate(level=level).values_list(*columns).annotate(Count("pk"))
    table = np.array(list(counts), dtype=float).reshape(-1, len(columns) + 1)
    patients = np.repeat(table[:, :-1], table[:, -1].astype(int), axis=0)
    left_early = patients[:, 0] == 1
    _, levels, days, died, transplanted = patients[~left_early].T

    groups = compare(days, died == 1, transplanted == 1, levels, names, out_of_fold=names is RISK_GROUPS)
    if not groups.curves:
        return None
    return Exploration(subject, groups, int(np.isnan(levels).sum()), int(left_early.sum()))
