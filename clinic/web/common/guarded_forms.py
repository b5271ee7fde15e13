"""The guard under every form that edits something: against a page gone stale, and for the writer's questions."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress

from django import forms
from django.core.exceptions import ObjectDoesNotExist
from django.db import transaction
from django.http import Http404, QueryDict
from django.utils import timezone

from clinic import records
from clinic.models import Patient, Unit
from clinic.refusal import Refusal
from clinic.web.common.requests import UNIT_PARAMETER, SignedInRequest
from clinic.web.common.shown import NOTHING, Shown, in_words, texts
from predictors.schema.lab_units import LabDisplay, lab_display


class GuardedForm(forms.Form):
    """A form that saves only over what it showed.

    A subclass says how to `lock` its subject, what is `stored` in its fields, which other `facts` it rests
    on, and how to `write`. The view calls `save`, and draws the form again if that returns False.
    """

    data: QueryDict

    def __init__(
        self,
        request: SignedInRequest,
        unit: Unit | None = None,
        *,
        initial: Mapping[str, object] | None = None,
        bound: bool = True,
        auto_id: str = "id_%s",
    ) -> None:
        data = request.POST.copy() if bound and request.method == "POST" else None
        super().__init__(data, initial=dict(initial or {}), auto_id=auto_id)
        self.request, self.unit = request, unit
        self.shown = Shown.read(data.get("shown", "") if data else "")
        # Lab results are read in the units of their labels, whatever the dialysis unit has chosen since.
        self.lab_units = self.shown.lab_units or (unit.lab_units if unit else "")

        # Why a save was held back, in sentences.
        self.changes_meanwhile: list[str] = []
        self.questions: Sequence[str] = ()

        self.fields["shown"] = _hidden(lambda: self._present().token())
        if unit:
            self.fields[UNIT_PARAMETER] = _hidden(unit.pk)

    def lock(self) -> None:
        """Keep other writers out until the transaction ends, and read the form's subject again."""
        raise NotImplementedError

    def stored(self) -> Mapping[str, object]:
        """What is on record for each field that edits something. The form opens with these."""
        return {}

    def facts(self) -> dict[str, str]:
        """What else the person's decision rests on, by label and in words."""
        return {}

    def is_repeat(self) -> bool:
        """Whether this very form is already saved. Only a form whose saving alters its `facts` need say."""
        return False

    def write(self) -> Sequence[str]:
        """Make the change, or raise `Refusal`. Returns the questions that must be confirmed for it to stand."""
        raise NotImplementedError

    def save(self) -> bool:
        """Whether the change was made. If not, nothing has changed and the form says why."""
        if not self.is_bound:
            return False

        with transaction.atomic():
            try:
                self.lock()
            except ObjectDoesNotExist:
                raise Http404 from None
            if self.is_repeat():
                return True

            self._catch_up()
            if self.changes_meanwhile or not self.is_valid():
                return False

            is_saved = self._write_unless_questioned()
            if not is_saved:
                transaction.set_rollback(True)
            return is_saved

    def _write_unless_questioned(self) -> bool:
        try:
            self.questions = self.write()
        except Refusal as refusal:
            problems = refusal.problems if isinstance(refusal, records.Invalid) else [("", str(refusal))]
            for name, message in problems:
                self.add_error(name if name in self.fields else None, message)
            return False

        return not self.questions or self.data.get("confirmed") == self.confirmation()

    def confirmation(self) -> str:
        """What the confirming button sends. It holds only for these questions about these values."""
        typed = {field.name: self._typed(field.name) for field in self.visible_fields()}
        return hashlib.sha256(json.dumps([self.questions, typed]).encode()).hexdigest()

    def touched(self, name: str) -> bool:
        """Whether the field differs from what is on record, as far as a page can show."""
        return self._typed(name) != texts(self.fields[name], self.stored().get(name))

    def keep_draft(self, draft: QueryDict) -> None:
        """Open with what was typed here, and not yet sent, when another form of the page was sent."""
        shown = Shown.read(draft.get("shown", ""))
        typed = {name: draft.get(name, "") for name in shown.labels if name in self.fields}
        if any(text != "".join(shown.stored.get(name, [])) for name, text in typed.items()):
            self.initial.update(typed, shown=draft.get("shown"))

    def lab(self, test: str) -> LabDisplay:
        return lab_display(test, self.lab_units == Unit.LabUnits.SI)

    def get_initial_for_field(self, field: forms.Field, field_name: str) -> object:
        if field_name not in self.initial and field_name in (stored := self.stored()):
            return stored[field_name]
        return super().get_initial_for_field(field, field_name)

    def _present(self) -> Shown:
        """What the form would show if it were opened now."""
        unit = self.unit
        return Shown(
            labels={field.name: str(field.label) for field in self.visible_fields()},
            stored={name: texts(self.fields[name], value) for name, value in self.stored().items()},
            facts=self.facts(),
            unit_facts={"Dialysis unit": unit.name, "Time zone": unit.time_zone} if unit else {},
            lab_units=self.lab_units,
        )

    def _catch_up(self) -> None:
        """List what has changed since the page was drawn, and take it in, so that the next save is informed."""
        shown, present = self.shown, self._present()

        for label, was in shown.unit_facts.items():
            self._note_change(label, was, present.unit_facts.get(label, was))
        for label in shown.facts | present.facts:
            self._note_change(label, shown.facts.get(label, ""), present.facts.get(label, ""))

        for name, now in present.stored.items():
            field, before = self.fields[name], shown.stored.get(name, [])
            if now != before and not self._asks_for(name, now):
                self._note_change(present.labels[name], in_words(field, before), in_words(field, now))
                self.data.setlist(name, self._merged(name, before, now))

        self.data["shown"] = present.token()

    def _note_change(self, label: str, was: str, now: str) -> None:
        if was != now:
            self.changes_meanwhile.append(f"{label} was {was or NOTHING}, and is now {now or NOTHING}.")

    def _typed(self, name: str) -> list[str]:
        return texts(self.fields[name], self[name].data)

    def _asks_for(self, name: str, stored: list[str]) -> bool:
        """Whether the field holds what is now on record, as after a double click."""
        field = self.fields[name]
        with suppress(forms.ValidationError):
            return texts(field, field.clean(self[name].data)) == stored
        return False

    def _merged(self, name: str, before: list[str], now: list[str]) -> list[str]:
        """The person's own change, on top of the other's. Each tick box of a group counts as a field."""
        typed = self._typed(name)
        if isinstance(self.fields[name].widget, forms.CheckboxSelectMultiple):
            ticked, unticked = set(typed) - set(before), set(before) - set(typed)
            return sorted((set(now) | ticked) - unticked)
        return (now if typed == before else typed) or [""]


class PatientDataForm(GuardedForm):
    """A form about one patient, who comes from the page's address, so that no other tab can redirect it."""

    def __init__(
        self,
        request: SignedInRequest,
        patient: Patient,
        *,
        initial: Mapping[str, object] | None = None,
        bound: bool = True,
        auto_id: str = "id_%s",
    ) -> None:
        super().__init__(request, patient.unit, initial=initial, bound=bound, auto_id=auto_id)
        self.patient = patient

    def lock(self) -> None:
        """Takes the lock that `clinic.records` takes. A patient not yet stored needs none."""
        if self.patient.pk:
            self.patient.refresh_from_db(from_queryset=Patient.objects.select_for_update(no_key=True))
        self.unit = self.patient.unit
        timezone.activate(self.unit.zone)


def lock_unit(unit: Unit) -> None:
    """The `lock` of a form about a dialysis unit."""
    unit.refresh_from_db(from_queryset=Unit.objects.select_for_update(no_key=True))


def _hidden(initial: object) -> forms.Field:
    return forms.CharField(required=False, initial=initial, widget=_UnnumberedInput)


class _UnnumberedInput(forms.HiddenInput):
    """A hidden input with no id, since a page may hold many forms."""

    template_name = "parts/hidden_input.html"
