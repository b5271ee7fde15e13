"""What a merge did, row by row, so that it can be undone."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import msgspec
from django.apps import apps
from django.db.models import Model, QuerySet

from clinic.models import MergeJournal, PatientMerge
from clinic.records.merging.belongings import in_parts


@dataclass(frozen=True)
class Edit:
    """Fields of one row that the merge changed."""

    table: str
    pk: int
    old: dict[str, object]
    new: dict[str, object]


@dataclass(frozen=True)
class SetAside:
    """Rows that the merge took out of a table, whole."""

    table: str
    rows: list[dict[str, object]]


@dataclass
class Journal:
    # These two are by `Belonging.name`. A row with a higher key than `last_pks` gives came after the merge.
    moved: dict[str, list[int]] = field(default_factory=dict)
    last_pks: dict[str, int] = field(default_factory=dict)
    # In the order in which they went, so the retired patient is last.
    set_aside: list[SetAside] = field(default_factory=list)
    edits: list[Edit] = field(default_factory=list)
    # The entries that the merge made in the patient's history.
    corrections: list[int] = field(default_factory=list)

    @classmethod
    def of(cls, merge: PatientMerge) -> "Journal":
        return msgspec.convert(merge.journal.content, cls)

    def save(self, merge: PatientMerge) -> None:
        MergeJournal.objects.create(merge=merge, content=msgspec.to_builtins(self))

    def take_out(self, rows: QuerySet) -> None:
        if held := list(rows.values()):
            self.set_aside.append(SetAside(rows.model._meta.label_lower, held))
            rows.delete()

    def edit(self, rows: QuerySet, **new: object) -> None:
        for old in rows.values("pk", *new):
            self.edits.append(Edit(rows.model._meta.label_lower, old.pop("pk"), old, new))
        rows.update(**new)

    def put_back(self, taken: SetAside) -> list[Model]:
        """Insert the rows again, but for any whose owner, such as its session, has been removed since."""
        table = apps.get_model(taken.table)
        rows = [table(**_typed(table, row)) for row in taken.rows]

        for column in table._meta.concrete_fields:
            if column.related_model and not isinstance(column.related_model, str):
                wanted = list({getattr(row, column.attname) for row in rows} - {None})
                parts = in_parts(column.related_model._base_manager.all(), wanted)
                present = {None, *(pk for part in parts for pk in part.values_list("pk", flat=True))}
                rows = [row for row in rows if getattr(row, column.attname) in present]
        return table._base_manager.bulk_create(rows)

    def revert_edits(self) -> None:
        """A field that someone has changed again since stays as they left it."""
        for edit in reversed(self.edits):
            table = apps.get_model(edit.table)
            table._base_manager.filter(pk=edit.pk, **_typed(table, edit.new)).update(
                **_typed(table, edit.old)
            )


def _typed(table: type[Model], values: Mapping[str, object]) -> dict[str, object]:
    """Values as JSON holds them, back in their fields' types."""
    columns = {column.attname: column for column in table._meta.concrete_fields}
    return {name: columns[name].to_python(value) for name, value in values.items() if name in columns}
