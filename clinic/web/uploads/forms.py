"""The mapping page's form, and the decision that ends a preview."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from django import forms

from clinic.intake import uploads
from clinic.intake.files import headings, words
from clinic.intake.files.answers import CHOICES, ENCODINGS, LEAVE_OUT, Answers, Decision
from clinic.intake.files.layout import UNIT_OF_PREVIOUS
from clinic.intake.files.report import ColumnPreview, Report
from clinic.models import Upload
from clinic.refusal import Refusal
from clinic.web.common.guarded_forms import GuardedForm
from clinic.web.common.requests import SignedInRequest
from predictors.schema.kinds import FILE_KINDS, SPECTRUM_COLUMN
from predictors.schema.variables import REPORTED_TESTS

Option = tuple[str, str]
Options = Sequence[Option | tuple[str, list[Option]]]

UNANSWERED = ("", "Choose…")
# The other choices are offered only where the file raises them.
ALWAYS_OFFERED = ("date_order", "decimal_mark")
# These change which columns there are.
RESHAPING = {"kind", "sheet", "encoding", "heading_row"}
RULE_ACTIONS = [("keep", "Read only rows with"), ("drop", "Leave out rows with")]


class ColumnRow(NamedTuple):
    column: ColumnPreview
    field: forms.BoundField
    question: str


def is_spectrum(column: ColumnPreview) -> bool:
    return bool(re.match(SPECTRUM_COLUMN, column["target"]))


def _options(kind: str, target: str) -> list[Option]:
    """One choice gives both what a column holds and its unit, as “uf_rate|L/h”. A time's unit is its zone."""
    variable = headings.variable_of(kind, target)
    if variable.type == "time":
        zoned = [(f"{target}|{zone}", f"{variable.label} ({zone} time)") for zone in ("local", "UTC")]
        return [(target, variable.label), *zoned]
    if variable.type != "number" or target == "value":
        return [(target, variable.label)]
    return [
        (f"{target}|{unit}", f"{variable.label} ({unit})" if unit else variable.label)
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
    """Every answer that can be given about a file. Its fields are made from the file's report."""

    def __init__(self, request: SignedInRequest, upload: Upload, report: Report) -> None:
        super().__init__(request, upload)
        answers = Answers(**upload.answers)
        self.report, self.answers, self.in_force = report, answers, report.in_force(answers)
        self.asked = {(each["topic"], each["heading"]): each["text"] for each in report.questions}

        self.topics = self._add_topics()
        self.columns = self._add_columns()
        self.words = self._add_words()
        self.test_units = self._add_test_units()
        self.people = self._add_people()
        self.rules = self._add_rules()

    def _choice(self, name: str, label: str, options: Options, initial: str) -> None:
        self.fields[name] = forms.ChoiceField(label=label, choices=options, initial=initial, required=False)

    def _add_topics(self) -> list[str]:
        report, answers = self.report, self.answers
        self._choice(
            "kind", "This file holds", [(name, kind.label) for name, kind in FILE_KINDS.items()], report.kind
        )
        if len(report.sheets) > 1:
            sheets = [(name, name) for name in report.sheets]
            self._choice("sheet", "Sheet", sheets, answers.sheet or report.sheets[0])
        self.fields["heading_row"] = forms.IntegerField(
            label="The headings are in row", min_value=1, required=False, initial=report.heading_row
        )

        for name, (label, options) in CHOICES.items():
            is_asked, answer = (name, "") in self.asked, getattr(answers, name)
            if name == "encoding" and report.spellings:
                options = {each: f"{ENCODINGS[each]}: {text}" for each, text in report.spellings.items()}
            if is_asked or answer or name in ALWAYS_OFFERED or (name == "encoding" and report.is_text):
                empty = UNANSWERED if is_asked else ("", "As the file shows")
                self._choice(name, label, [empty, *options.items()], answer)

        # Only a list of patients has no time, and it cannot do without their IDs.
        if FILE_KINDS[report.kind].dated_by:
            self.fields["patient"] = forms.CharField(
                label="Patient ID, if the file has none", required=False, initial=answers.patient
            )

        for name, field in self.fields.items():
            field.help_text = self.asked.get((name, ""), "")
        if report.spellings and ("encoding", "") in self.asked:
            # The choices show the spellings that the question lists.
            self.fields[
                "encoding"
            ].help_text = "The file does not state its encoding. Which spelling is right?"
        return [name for name, field in self.fields.items() if not field.widget.is_hidden]

    def _add_columns(self) -> dict[str, ColumnPreview]:
        kind = self.report.kind
        every = [option for target in headings.targets(kind) for option in _options(kind, target)]
        general = [(LEAVE_OUT, "Leave out"), *every, (UNIT_OF_PREVIOUS, "Unit of the column before")]
        columns = {
            f"column-{place}": each for place, each in enumerate(self.report.columns) if not is_spectrum(each)
        }

        for name, column in columns.items():
            heading, target = column["heading"], column["target"]
            initial = target if column["unit"] is None else f"{target}|{column['unit']}"

            if not target or ("units", heading) in self.asked:
                targets = [target] if target else headings.recognise(kind, heading)[0]
                likely = [option for each in targets for option in _options(kind, each)]
                others = [option for option in general if option not in likely]
                groups = [("Likely", likely), ("Others", others)] if likely else others
                self._choice(name, heading, [UNANSWERED, *groups], "")
            elif initial in dict(general):
                self._choice(name, heading, general, initial)
            else:
                self._choice(name, heading, [(initial, column["label"]), *general], initial)
        return columns

    def _add_words(self) -> dict[str, tuple[str, str]]:
        found = {}
        for code, strange in self.report.strange_words.items():
            left_out = [] if code in headings.ROW_TESTS else [(LEAVE_OUT, "Leave out")]
            options = [("", "Reject its rows"), *left_out, *words.choices(code).items()]
            for place, word in enumerate(strange):
                name, meaning = f"word-{code}-{place}", self.in_force.words.get(code, {}).get(word, "")
                self._choice(name, f"{words.variable(code).label}: “{word}”", options, meaning)
                found[name] = code, word

        if "test" in self.report.strange_words:
            self.fields["only_matched"] = forms.BooleanField(
                label="Leave out every test that is not matched here", required=False, initial=False
            )
        return found

    def _add_test_units(self) -> dict[str, str]:
        found = {}
        for place, unknown in enumerate(self.report.unknown_units):
            test, name = REPORTED_TESTS[unknown["test"]], f"unit-{place}"
            label = (
                f"{test.label} in “{unknown['written']}”"
                if unknown["written"]
                else f"{test.label} with no unit"
            )
            units = [(unit or "none", unit or "A plain ratio") for unit in headings.units_of(test)]
            self._choice(name, label, [UNANSWERED, *units], unknown["answer"])
            found[name] = unknown["key"]
        return found

    def _add_people(self) -> dict[str, str]:
        found = {}
        for place, person in enumerate(self.report.unmatched_names):
            name = f"person-{place}"
            self.fields[name] = forms.CharField(
                label=person["key"],
                initial=person["answer"],
                required=False,
                max_length=64,
                help_text="; or ".join(person["namesakes"]) or "No patient has this name.",
                widget=forms.TextInput({"placeholder": "Patient ID", "autocomplete": "off"}),
            )
            found[name] = person["key"]
        return found

    def _add_rules(self) -> list[str]:
        """The rules that keep or drop rows, and a blank one to add another."""
        columns = [("", "No column"), *((each["heading"], each["heading"]) for each in self.report.columns)]
        rules: list[tuple[str, str, list[str]]] = [
            (heading, action, values)
            for action, _ in RULE_ACTIONS
            for heading, values in getattr(self.in_force, action).items()
            if values
        ]

        names = []
        for place, (heading, action, values) in enumerate([*rules, ("", "keep", [])]):
            names.append(name := f"rule-{place}")
            self._choice(f"{name}-column", "By the column", columns, heading)
            self._choice(f"{name}-action", "Rule", RULE_ACTIONS, action)
            self.fields[f"{name}-values"] = forms.CharField(
                label="These values, one on each line",
                initial="\n".join(value or "(empty)" for value in values),
                required=False,
                widget=forms.Textarea({"rows": 2}),
            )
        return names

    # The page's parts

    def general_questions(self) -> list[str]:
        """Those that no one field answers."""
        return [
            text for (topic, heading), text in self.asked.items() if not heading and topic not in self.topics
        ]

    def asked_fields(self) -> list[forms.BoundField]:
        return [self[name] for name in self.topics if (name, "") in self.asked]

    def other_fields(self) -> list[forms.BoundField]:
        return [self[name] for name in self.topics if (name, "") not in self.asked]

    def column_rows(self) -> list[ColumnRow]:
        """Those with a question come first."""
        questions = {heading: text for (_, heading), text in self.asked.items()}
        rows = [
            ColumnRow(each, self[name], questions.get(each["heading"], ""))
            for name, each in self.columns.items()
        ]
        return sorted(rows, key=lambda row: not row.question)

    def word_fields(self) -> list[forms.BoundField]:
        return [self[name] for name in self.words]

    def unit_fields(self) -> list[forms.BoundField]:
        return [self[name] for name in self.test_units]

    def people_fields(self) -> list[forms.BoundField]:
        return [self[name] for name in self.people]

    def rule_fields(self) -> list[list[forms.BoundField]]:
        return [[self[f"{name}-{part}"] for part in ("column", "action", "values")] for name in self.rules]

    # What was answered

    def stored(self) -> dict[str, object]:
        return {name: field.initial for name, field in self.fields.items() if not field.widget.is_hidden}

    def write(self) -> Sequence[str]:
        uploads.answer(self.upload, self.given(), self.request.user)
        return []

    def given(self) -> Answers:
        """The answers. What was left as shown stays for the file to settle, this time and the next."""
        data, before = self.cleaned_data, self.answers
        topics = [name for name in self.topics if name != "heading_row" or name in self.changed_data]
        answers = replace(before, **{name: data[name] for name in topics})

        if RESHAPING.intersection(self.changed_data):
            kind = answers.kind if "kind" in self.changed_data or before.kind else ""
            return replace(answers, kind=kind, targets={}, units={}, words={}, keep={}, drop={})

        targets, units = self._given_columns()
        keep, drop = self._given_rules()
        return replace(
            answers,
            targets=targets,
            units=units,
            keep=keep,
            drop=drop,
            words=self._given_words(),
            test_units=before.test_units
            | {key: data[name] for name, key in self.test_units.items() if data[name]},
            people=before.people | {key: data[name] for name, key in self.people.items()},
        )

    def _given_columns(self) -> tuple[dict[str, str], dict[str, str]]:
        targets, units = dict(self.answers.targets), dict(self.answers.units)
        for name, column in self.columns.items():
            if name in self.changed_data and (choice := self.cleaned_data[name]):
                heading = column["heading"]
                targets[heading], has_unit, unit = choice.partition("|")
                units.pop(heading, None)
                if has_unit:
                    units[heading] = unit
        return targets, units

    def _given_words(self) -> dict[str, dict[str, str]]:
        meanings = {code: dict(explained) for code, explained in self.answers.words.items()}
        for name, (code, word) in self.words.items():
            unmatched = LEAVE_OUT if code == "test" and self.cleaned_data["only_matched"] else ""
            meanings.setdefault(code, {})[word] = self.cleaned_data[name] or unmatched
        return meanings

    def _given_rules(self) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
        # A saved rule that was taken off the page is overridden by an empty one.
        rules: dict[str, dict[str, list[str]]] = {
            action: {heading: [] for heading in getattr(self.in_force, action)} for action, _ in RULE_ACTIONS
        }
        for name in self.rules:
            heading, action, text = (
                self.cleaned_data[f"{name}-{part}"] for part in ("column", "action", "values")
            )
            values = ["" if line == "(empty)" else line for line in map(str.strip, text.splitlines()) if line]
            if heading and action:
                rules[action].setdefault(heading, []).extend(values)
        return rules["keep"], rules["drop"]


class DecisionForm(DraftForm):
    """Its button says what is skipped and whose the file is taken to be, so pressing it agrees to both."""

    conflicts = forms.ChoiceField(
        choices=[
            ("keep", "Keep the stored values"),
            ("replace", "Replace them, and keep the old values in the history"),
        ],
        initial="keep",
        required=False,
        widget=forms.RadioSelect,
    )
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
