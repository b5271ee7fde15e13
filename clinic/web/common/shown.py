"""What a form showed when its page was drawn. It travels with the form, and comes back when that is sent."""

from dataclasses import asdict, dataclass, field
from datetime import time
from typing import Self

from django import forms
from django.core import signing
from django.http import QueryDict

SALT = "shown"
NOTHING = "empty"


@dataclass(frozen=True)
class Shown:
    # By field name: its label, and for a field that edits something, the stored value as `texts` gives it.
    labels: dict[str, str] = field(default_factory=dict)
    stored: dict[str, list[str]] = field(default_factory=dict)
    # By label, in words: what the form rests on but does not edit, and the same of its dialysis unit.
    facts: dict[str, str] = field(default_factory=dict)
    unit_facts: dict[str, str] = field(default_factory=dict)
    lab_units: str = ""

    @classmethod
    def read(cls, token: str) -> Self:
        """A form that does not say what it showed is taken to have shown nothing on record."""
        try:
            return cls(**signing.loads(token, salt=SALT))
        except signing.BadSignature:
            return cls()

    def token(self) -> str:
        return signing.dumps(asdict(self), salt=SALT, compress=True)

    def typed_in(self, data: QueryDict) -> list[tuple[str, str]]:
        """The label and text of each field that the person filled in or changed."""
        typed = {name: sorted(filter(None, data.getlist(name))) for name in self.labels}
        return [
            (self.labels[name], ", ".join(values))
            for name, values in typed.items()
            if values and values != self.stored.get(name)
        ]


def texts(form_field: forms.Field, value: object) -> list[str]:
    """A value as a browser would send it: no text if empty, and several for a group of tick boxes."""
    prepared = form_field.prepare_value(value)
    values = prepared if isinstance(prepared, list) else [prepared]
    written = (f"{one:%H:%M}" if isinstance(one, time) else str(one) for one in values if one is not None)
    return sorted(text.strip() for text in written if text.strip())


def in_words(form_field: forms.Field, values: list[str]) -> str:
    """Those `texts`, as a person reads them."""
    names = {}
    if isinstance(form_field, forms.BooleanField):
        names = {"True": "Yes", "False": "No"}
    elif isinstance(form_field.widget, forms.widgets.ChoiceWidget):
        options = (option for _, group, _ in form_field.widget.optgroups("", []) for option in group)
        names = {str(option["value"]): str(option["label"]) for option in options}
    elif isinstance(form_field.widget, forms.DateTimeInput):
        names = {value: value.replace("T", " ") for value in values}

    return ", ".join(names.get(value, value) for value in values) or NOTHING
