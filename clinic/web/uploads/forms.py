"""The mapping page's form, and the decision that ends a preview."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from django import forms

from clinic.intake import uploads
from clinic.intake.files import headings, words
from clinic.intake.files.answers import DATE_ORDERS, DECIMAL_MARKS, ENCODINGS, LEAVE_OUT, Answers, Decision
from clinic.intake.files.layout import UNIT_OF_PREVIOUS
from clinic.intake.files.report import Report, Row
from clinic.models import Upload
from clinic.refusal import Refusal
from clinic.web.common.guarded_forms import GuardedForm
from clinic.web.common.requests import SignedInRequest
from predictors.schema.kinds import KINDS, SPECTRUM_COLUMN
from predictors.schema.variables import VARIABLES

Options = list[tuple[str, Any]]

UNANSWERED = ("", "Choose…")
SETTINGS = {
    "date_order": ("Order of dates", DATE_ORDERS),
    "decimal_mark": ("Decimal mark", DECIMAL_MARKS),
    "encoding": ("Encoding", ENCODINGS),
}


def is_spectrum(column: Row) -> bool:
    return bool(re.match(SPECTRUM_COLUMN, column["target"]))


def _options(kind: str, target: str) -> Options:
    """One choice gives both what a column holds and its unit, as “uf_rate|L/h”."""
    variable = headings.variable_of(kind, target)
    if variable.type != "number" or target == "value":
        return [(target, variable.label)]
    return [
        (f"{target}|{unit}", variable.label + f" ({unit})" * bool(unit))
        for unit in headings.units_of(variable)
    ]


class DraftForm(GuardedForm):
    """A form that rests on the latest check of an upload's file."""

    def __init__(self, request: SignedInRequest, upload: Upload, *, bound: bool = True) -> None:
        super().__init__(request, bound=bound)
        self.upload = upload

    def lock(self) -> None:
        # The fields were built from the report, so this form cannot catch up with a newer one.
        checked_by = self.upload.job_id
        self.upload.refresh_from_db(from_queryset=Upload.objects.select_for_update())
        if self.upload.is_draft and self.upload.job_id != checked_by:
            raise Refusal("The file has been checked again since you opened that page.")

    def facts(self) -> dict[str, str]:
        return {"The latest check of the file": f"number {self.upload.job_id}"}


class MappingForm(DraftForm):
    def __init__(self, request: SignedInRequest, upload: Upload, report: Report) -> None:
        super().__init__(request, upload)
        answers = Answers(**upload.answers)
        self.report, self.answers = report, answers
        self.asked = {(each["topic"], each["heading"]): each["text"] for each in report.questions}
        self.by_heading = {each["heading"]: each["text"] for each in report.questions if each["heading"]}
        self._choice(
            "kind", "This file holds", [(name, kind.label) for name, kind in KINDS.items()], report.kind
        )
        if len(report.sheets) > 1:
            self._choice(
                "sheet", "Sheet", [(name, name) for name in report.sheets], answers.sheet or report.sheets[0]
            )
        for name, (label, options) in SETTINGS.items():
            if name != "encoding" or report.is_text:
                empty = UNANSWERED if (name, "") in self.asked else ("", "As the file shows")
                self._choice(name, label, [empty, *options.items()], getattr(answers, name))
        if report.kind != "patients":
            self.fields["patient"] = forms.CharField(
                label="Patient ID, if the file has none", required=False, initial=answers.patient
            )
        self.topics = [name for name, field in self.fields.items() if not field.widget.is_hidden]
        for name in self.topics:
            self.fields[name].help_text = self.asked.get((name, ""), "")
        self._add_columns()
        self._add_words()

    def _choice(self, name: str, label: str, options: Options, initial: str) -> None:
        self.fields[name] = forms.ChoiceField(label=label, choices=options, initial=initial, required=False)

    def _add_columns(self) -> None:
        kind = self.report.kind
        every = [option for target in headings.targets(kind) for option in _options(kind, target)]
        general = [(LEAVE_OUT, "Leave out"), *every, (UNIT_OF_PREVIOUS, "Unit of the column before")]
        self.columns = {
            f"column-{place}": each for place, each in enumerate(self.report.columns) if not is_spectrum(each)
        }
        for name, column in self.columns.items():
            heading, target = column["heading"], column["target"]
            initial = target if column["unit"] is None else f"{target}|{column['unit']}"
            options = general
            if not target or ("units", heading) in self.asked:
                likely = [target] if target else headings.recognise(kind, heading)[0]
                first = [option for each in likely for option in _options(kind, each)]
                initial, options = (
                    "",
                    [
                        UNANSWERED,
                        ("Likely", first),
                        ("Others", [each for each in general if each not in first]),
                    ],
                )
            elif initial not in dict(general):
                options = [(initial, column["label"]), *general]
            self._choice(name, heading, options, initial)

    def _add_words(self) -> None:
        known = self.answers.over(Answers(**self.report.recalled)).words
        self.words = {}
        for code, strange in self.report.strange_words.items():
            options = [("", "Reject its rows"), (LEAVE_OUT, "Leave out"), *words.choices(code).items()]
            for place, word in enumerate(strange):
                self.words[name := f"word-{code}-{place}"] = code, word
                self._choice(
                    name, f"{VARIABLES[code].label}: “{word}”", options, known.get(code, {}).get(word, "")
                )
        if "test" in self.report.strange_words:
            self.fields["only_matched"] = forms.BooleanField(
                label="Leave out every test that is not matched here", required=False, initial=False
            )

    def general_questions(self) -> list[str]:
        return [text for (topic, heading), text in self.asked.items() if topic == "targets" and not heading]

    def asked_fields(self) -> list[forms.BoundField]:
        return [self[name] for name in self.topics if (name, "") in self.asked]

    def other_fields(self) -> list[forms.BoundField]:
        return [self[name] for name in self.topics if (name, "") not in self.asked]

    def column_rows(self) -> list[Row]:
        """Those with a question come first."""
        rows = [
            each | {"field": self[name], "question": self.by_heading.get(each["heading"])}
            for name, each in self.columns.items()
        ]
        return sorted(rows, key=lambda row: not row["question"])

    def word_fields(self) -> list[forms.BoundField]:
        return [self[name] for name in self.words]

    def stored(self) -> dict[str, object]:
        return {name: field.initial for name, field in self.fields.items() if not field.widget.is_hidden}

    def write(self) -> Sequence[str]:
        uploads.answer(self.upload, self.given(), self.request.user)
        return []

    def given(self) -> Answers:
        """What was left as shown stays for the file to settle, this time and the next."""
        data, before = self.cleaned_data, self.answers
        answers = replace(before, **{name: data[name] for name in self.topics})
        if {"kind", "sheet", "encoding"} & set(self.changed_data):
            # The columns on the page belong to the earlier choice.
            kind = answers.kind if "kind" in self.changed_data else ""
            return replace(answers, kind=kind, targets={}, units={}, words={})
        targets, units = dict(before.targets), dict(before.units)
        for name, column in self.columns.items():
            if name in self.changed_data and data[name]:
                targets[column["heading"]], has_unit, unit = data[name].partition("|")
                units.pop(column["heading"], None)
                units |= {column["heading"]: unit} if has_unit else {}
        meanings: dict[str, dict[str, str]] = {}
        for name, (code, word) in self.words.items():
            unmatched = LEAVE_OUT if code == "test" and data["only_matched"] else ""
            meanings.setdefault(code, {})[word] = data[name] or unmatched
        return replace(answers, targets=targets, units=units, words=meanings)


class DecisionForm(DraftForm):
    """Its button says what is skipped and whose the file is taken to be, so pressing it agrees to both."""

    conflicts = forms.ChoiceField(choices=[("keep", ""), ("replace", "")], required=False)
    reason = forms.CharField(max_length=1000, required=False)
    create_sessions = forms.BooleanField(required=False)

    def is_repeat(self) -> bool:
        return not self.upload.is_draft

    def write(self) -> Sequence[str]:
        uploads.accept(self.upload, self.decision(), self.request.user, self.upload.job_id)
        return []

    def decision(self) -> Decision:
        data = self.cleaned_data
        return Decision(
            skip_rejected=True,
            keep_stored=data["conflicts"] != "replace",
            replace=data["conflicts"] == "replace",
            reason=data["reason"],
            create_sessions=data["create_sessions"],
            confirm_matches=True,
        )
