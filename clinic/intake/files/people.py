"""Whose each row is. A patient is never created here, and never matched on a name alone."""

from collections import defaultdict
from datetime import date
from typing import NamedTuple

import polars as pl
from django.db.models import QuerySet

from clinic.frames import frame
from clinic.intake.files.doubts import MAX_OFFERED, Doubts, quoted
from clinic.intake.files.headings import folded
from clinic.intake.files.layout import Layout
from clinic.intake.files.report import Match, UnmatchedName
from clinic.models import Patient, Precision
from clinic.records.identity import current_identifiers

# What a spreadsheet makes of a long or whole number.
MANGLED = r"^\d([.,]\d+)?[eE]\+\d+$|^\d+\.0$"
NAMES = ("family_name", "given_name")

# The words of a name in any order, since devices and people swap its two halves.
Name = frozenset[str]

_WRITTEN_NAME = pl.concat_str(NAMES, separator=", ", ignore_nulls=True).replace("", None)
_EXACT_BIRTH = pl.when(pl.col("birth_date_precision") == Precision.DAY.value).then("birth_date")


class Known(NamedTuple):
    pk: int
    identifier: str
    written_name: str
    born: date
    is_born_that_day: bool


class People:
    """The patients whom the uploader may see, and which of them each row is about."""

    def __init__(self, patients: QuerySet[Patient], layout: Layout, doubts: Doubts) -> None:
        self.patients, self.layout, self.doubts = patients, layout, doubts
        self.known = frame(
            patients,
            {
                "pk": ("pk", pl.Int64()),
                "unit": ("unit", pl.Int64()),
                "patient_id": ("identifier", pl.String()),
                "zone": ("unit__time_zone", pl.String()),
                "birth_date": ("birth_date", pl.Date()),
                **{name: (name, pl.String()) for name in (*NAMES, "birth_date_precision")},
            },
        )
        # Those matched on name and birth date, which someone must confirm.
        self.matches: list[Match] = []
        # Those whose names a question shows.
        self.suggested: list[str] = []
        # Names in the file that are not those on record, which a wrong encoding would explain.
        self.strange_names: list[str] = []
        # The rows that would add a known person a second time.
        self.left_out: list[int] = []

        self.by_id: dict[str, Known] = {}
        self.by_name: dict[Name, list[Known]] = defaultdict(list)

    def identify(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The rows with a `patient_id` wherever one can be found."""
        has_names = any(name in rows for name in NAMES)
        if has_names or self.doubts.answers.patient:
            self._index()
        if self.layout.kind == "patients" and "given_name" in rows and "family_name" not in rows:
            rows = self._with_name_split(rows)

        given = rows.columns
        texts = ("patient_id", *NAMES, "birth_date_precision")
        absent = pl.Schema([("birth_date", pl.Date), *((name, pl.String) for name in texts)])
        rows = rows.with_columns(
            pl.lit(None, dtype).alias(name) for name, dtype in absent.items() if name not in rows
        )
        rows = rows.with_columns(current_identifiers(self.patients, rows["patient_id"]))
        self._check_identifiers(rows)

        if named := self.doubts.answers.patient:
            rows = self._of_one_patient(rows, self._current(named))
        if self.layout.kind == "patients":
            self._find_known_people(rows)
            self._reject_other_people(rows)
        else:
            if has_names:
                self._check_names(rows)
            if rows["patient_id"].null_count():
                rows = self._by_name(rows)
        return rows.select(*dict.fromkeys([*given, "patient_id"]))

    def _current(self, identifier: str) -> str:
        """The ID that someone typed, or the survivor's if a merge has retired it."""
        return identifier and current_identifiers(self.patients, pl.Series([identifier]))[0]

    def _index(self) -> None:
        is_exact = pl.col("birth_date_precision") == Precision.DAY.value
        listed = self.known.select("pk", "patient_id", _WRITTEN_NAME.fill_null(""), "birth_date", is_exact)
        for patient in map(Known._make, listed.iter_rows()):
            self.by_id[patient.identifier] = patient
            if name := _name(patient.written_name):
                self.by_name[name].append(patient)

    def _with_name_split(self, rows: pl.DataFrame) -> pl.DataFrame:
        """A list's only column of names may hold both, as “Family, Given” or HL7's “Family^Given”."""
        halves = rows["given_name"].str.extract_groups(r"^([^,^]+?)\s*[,^]\s*(.+)$")
        family, given = halves.struct[0], halves.struct[1].str.replace_all("^", " ", literal=True)

        if whole := rows["given_name"].count() - family.count():
            self.doubts.notes.append(
                f"Names with no comma, which are stored whole as given names: {whole:,}."
            )
        return rows.with_columns(family_name=family, given_name=pl.coalesce(given, "given_name"))

    def _same_person(self, written: str | None, born: date | None) -> list[Known]:
        return [each for each in self.by_name[_name(written)] if each.is_born_that_day and each.born == born]

    def _check_identifiers(self, rows: pl.DataFrame) -> None:
        known, distinct = self.known["patient_id"], rows["patient_id"].unique().drop_nulls()
        strangers = distinct.filter(~distinct.is_in(known.implode()))

        if len(mangled := strangers.filter(strangers.str.contains(MANGLED))):
            self.doubts.reject(
                rows.select("row", text="patient_id"),
                pl.col("text").is_in(mangled.implode()),
                self.layout.heading_of("patient_id"),
                "is an ID that a spreadsheet has changed into a number.",
            )

        without_zeros = known.filter(known.str.starts_with("0")).str.strip_chars_start("0")
        if len(alike := strangers.filter(strangers.is_in(without_zeros.implode()))):
            self.doubts.notes.append(
                f"“{alike.min()!s}” is taken as it stands, though a patient has that ID with zeros in front. "
                "A spreadsheet drops such zeros unless the column is formatted as text."
            )

    def _of_one_patient(self, rows: pl.DataFrame, named: str) -> pl.DataFrame:
        """Give every row to the patient whom the uploader named. The writer compares the dates of birth."""
        doubts, heading = self.doubts, self.layout.heading_of("patient_id")
        cells = rows.select("row", text="patient_id")
        doubts.reject(cells, pl.col("text") != named, heading, "is not the patient whom you named.")

        written = rows.filter(pl.col("patient_id").is_null()).select(_WRITTEN_NAME).to_series()
        names = set(map(_name, written.unique().drop_nulls()))
        if named not in self.by_id:
            doubts.ask("patient", f"There is no patient “{named}”. Whose is the file?")
        elif len(names) > 1:
            advice = "Name no patient, or split the file."
            doubts.ask(
                "patient", f"The file holds {len(names)} people, so it cannot be one patient's. {advice}"
            )
        return rows.with_columns(pl.col("patient_id").fill_null(named))

    def _check_names(self, rows: pl.DataFrame) -> None:
        """Reject rows whose name is plainly not their ID's. A name that is only spelt otherwise gets a note."""
        cells = rows.select("row", "patient_id", text=_WRITTEN_NAME)
        faults, unlike = [], []
        for identifier, written in cells.drop("row").drop_nulls().unique(maintain_order=True).iter_rows():
            patient, name = self.by_id.get(identifier), _name(written)
            own = _name(patient.written_name if patient else "")
            if not own or not name or name <= own or own <= name:
                continue

            self.strange_names.append(written)
            is_named_by_uploader = identifier == self._current(self.doubts.answers.patient)
            if self.by_name[name]:
                faults.append((identifier, written, f"is the name of another patient than {identifier}."))
            elif not (name & own or is_named_by_uploader):
                faults.append((identifier, written, f"is not the name of patient {identifier}."))
            else:
                unlike.append(written)

        if faults:
            found = pl.DataFrame(faults, ["patient_id", "text", "fault"], orient="row")
            heading = next(column.heading for column in self.layout.columns if column.target in NAMES)
            self.doubts.reject(
                cells.join(found, on=["patient_id", "text"]), pl.lit(True), heading, pl.col("fault")
            )
        if unlike:
            self.doubts.notes.append(f"Names that differ from their patient's on record: {quoted(unlike)}.")

    def _by_name(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Find the patients of the rows with no ID: as someone assigned them, or by name and date of birth."""
        doubts = self.doubts
        rows = rows.with_columns(
            text=pl.when(pl.col("patient_id").is_null()).then(_WRITTEN_NAME), born=_EXACT_BIRTH
        )
        people = rows.drop_nulls("text").group_by("text", "born", maintain_order=True).len()

        found = []
        counts: dict[Known, int] = defaultdict(int)
        for written, born, count in people.iter_rows():
            same = self._same_person(written, born)
            patient = same[0] if len(same) == 1 else self._assigned(written, born, count)
            if len(same) == 1:
                counts[same[0]] += count
            # Someone who assigns a namesake has seen that the file's date of birth is not theirs.
            is_namesake = patient in self.by_name[_name(written)]
            found.append((patient.identifier if patient else None, is_namesake))
        self.matches = [
            Match(
                patient=each.pk,
                identifier=each.identifier,
                name=each.written_name,
                born=str(each.born),
                rows=count,
            )
            for each, count in counts.items()
        ]

        people = people.hstack(
            pl.DataFrame(found, {"found": pl.String, "is_namesake": pl.Boolean}, orient="row")
        )
        rows = rows.join(people, on=["text", "born"], how="left", nulls_equal=True, maintain_order="left")
        rows = rows.with_columns(
            patient_id=pl.coalesce("patient_id", "found"),
            birth_date=pl.when(~pl.col("is_namesake").fill_null(False)).then("birth_date"),
        )

        if not rows["patient_id"].count():
            has_births = rows["birth_date"].count()
            cause = (
                "No one patient has the name and date of birth in the file"
                if has_births
                else "The file has no patient ID"
            )
            doubts.ask("people" if people.height > 1 else "patient", f"{cause}. Whose is it?")
        unmatched = pl.col("patient_id").is_null() & pl.col("text").is_not_null()
        message = "has no ID, and no one patient has this name and date of birth."
        doubts.reject(rows, unmatched, self.layout.heading_of("patient_id"), message)
        return rows

    def _assigned(self, written: str, born: date | None, rows: int) -> Known | None:
        """The patient whom someone has said that a name is. The name is offered for that, either way."""
        key = f"{written} ({born})" if born else written
        answers = self.doubts.answers.people
        identifier = answers.get(key, answers.get(written, ""))
        patient = self.by_id.get(self._current(identifier))

        if patient:
            self.doubts.notes.append(f"“{key}” is read as {_described(patient)}.")
        elif identifier:
            self.doubts.ask("people", f"There is no patient “{identifier}”. Who is “{key}”?")
        else:
            self.strange_names.append(written)

        if len(self.doubts.unmatched_names) < MAX_OFFERED:
            namesakes = self.by_name[_name(written)][:3]
            self.suggested += [each.identifier for each in namesakes]
            offer = UnmatchedName(
                key=key, rows=rows, answer=identifier, namesakes=[*map(_described, namesakes)]
            )
            self.doubts.unmatched_names.append(offer)
        return patient

    def _reject_other_people(self, rows: pl.DataFrame) -> None:
        """A new date of birth or a new name may be a correction. Both at once are another person."""
        others = []
        for row, identifier, written, born in rows.select(
            "row", "patient_id", _WRITTEN_NAME, _EXACT_BIRTH
        ).rows():
            if (
                (patient := self.by_id.get(identifier))
                and patient.is_born_that_day
                and born not in (None, patient.born)
            ):
                name, own = _name(written), _name(patient.written_name)
                others += [row] if name and own and not name & own else []

        message = "is the ID of a patient with a different name and date of birth."
        cells = rows.select("row", text="patient_id")
        self.doubts.reject(cells, pl.col("row").is_in(others), self.layout.heading_of("patient_id"), message)

    def _find_known_people(self, rows: pl.DataFrame) -> None:
        """A new ID with a known patient's name and date of birth would split one person's record in two."""
        twins = {
            row: (identifier, same[0].identifier)
            for row, identifier, written, born in rows.select(
                "row", "patient_id", _WRITTEN_NAME, _EXACT_BIRTH
            ).rows()
            if identifier and identifier not in self.by_id and (same := self._same_person(written, born))
        }
        if not twins or self.doubts.answers.namesakes == "different":
            return

        self.suggested += [known for _, known in twins.values()]
        listed = quoted([f"{new}” as “{known}" for new, known in twins.values()])
        if self.doubts.answers.namesakes == "same":
            self.doubts.notes.append(
                f"Rows left out, of people who are on record under another ID: {listed}."
            )
        else:
            text = f"New IDs have the same name and date of birth as patients on record: {listed}."
            self.doubts.ask("namesakes", f"{text} Are they the same people?")
        self.left_out = list(twins)


def _name(written: str | None) -> Name:
    words = (written or "").replace(",", " ").replace("-", " ").replace("^", " ").split()
    return frozenset(filter(None, map(folded, words)))


def _described(patient: Known) -> str:
    born = f"{patient.born.day} {patient.born:%b %Y}" if patient.is_born_that_day else patient.born.year
    return f"{patient.written_name or 'the patient'}, born {born}, ID {patient.identifier}"
