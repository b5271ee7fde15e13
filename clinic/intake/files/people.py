"""Whose each row is. A patient is never created here, and never matched on a name alone."""

from collections import defaultdict
from dataclasses import dataclass

import polars as pl
from django.db.models import QuerySet

from clinic.frames import frame
from clinic.intake.files.doubts import Doubts
from clinic.intake.files.headings import IDENTITY, folded
from clinic.intake.files.layout import Layout
from clinic.models import Patient, Precision

# What a spreadsheet makes of a long or whole number.
MANGLED = r"^\d([.,]\d+)?[eE]\+\d+$|^\d+\.0$"


@dataclass(frozen=True)
class Match:
    patient: int
    identifier: str
    name: str
    born: str
    rows: int


def known_patients(patients: QuerySet[Patient]) -> pl.DataFrame:
    paths = {"patient_id": "identifier", "zone": "unit__time_zone"}
    keys = {name: (name, pl.Int64()) for name in ("pk", "unit")}
    return frame(patients, {name: (path, pl.String()) for name, path in paths.items()} | keys)


def identify(
    rows: pl.DataFrame, layout: Layout, patients: QuerySet[Patient], known: pl.Series, doubts: Doubts
) -> tuple[pl.Series, list[Match]]:
    """Each row's identifier, and the matches on name and birth date, which someone must confirm."""
    rows = rows.with_columns(
        pl.lit(None, pl.String).alias(name) for name in ("patient_id", *IDENTITY) if name not in rows
    )
    heading, text = layout.heading_of("patient_id"), pl.col("text")
    cells = rows.select("row", text="patient_id")
    distinct = rows["patient_id"].unique().drop_nulls()
    strangers = distinct.filter(~distinct.is_in(known.implode()))
    mangled = strangers.filter(strangers.str.contains(MANGLED))
    doubts.reject(
        cells,
        text.is_in(mangled.implode()),
        heading,
        "is an ID that a spreadsheet has changed into a number.",
    )
    _note_lost_zeros(strangers, known, doubts)

    if named := doubts.answers.patient:
        doubts.reject(cells, text != named, heading, "is not the patient whom you named.")
        _check_named(rows, patients.filter(identifier=named).first(), doubts)
        return rows["patient_id"].fill_null(named), []
    if layout.kind == "patients" or not rows["patient_id"].null_count():
        return rows["patient_id"], []
    identifiers, matches = _match(rows, patients)
    if not identifiers.count():
        reason = (
            "No one patient has the name and date of birth in the file"
            if rows["birth_date"].count()
            else "The file has no patient ID"
        )
        doubts.ask("patient", f"{reason}. Whose is it?")
    unmatched = rows.with_columns(
        text=pl.concat_str(IDENTITY[:2], separator=", ", ignore_nulls=True).replace("", None)
    )
    message = "has no ID, and no one patient has this name and date of birth."
    doubts.reject(unmatched, pl.lit(identifiers).is_null() & text.is_not_null(), heading, message)
    return identifiers, matches


def _name(*parts: str | None) -> tuple[str, ...]:
    """The words of a name in any order, since devices and people swap its two halves."""
    words = " ".join(filter(None, parts)).replace(",", " ").replace("-", " ").split()
    return tuple(sorted(filter(None, map(folded, words))))


def _match(rows: pl.DataFrame, patients: QuerySet[Patient]) -> tuple[pl.Series, list[Match]]:
    if not rows["birth_date"].count():
        return rows["patient_id"], []
    wanted = pl.col("patient_id").is_null() & (pl.col("birth_date_precision") == Precision.DAY.value)
    people = rows.filter(wanted).group_by(IDENTITY, maintain_order=True).len()
    namesakes = defaultdict(list)
    for patient in patients.filter(
        birth_date_precision=Precision.DAY, birth_date__in=people["birth_date"].unique().to_list()
    ):
        namesakes[_name(patient.family_name, patient.given_name), patient.birth_date].append(patient)
    found: list[str | None] = []
    counts: dict[Patient, int] = defaultdict(int)
    for family, given, born, count in people.iter_rows():
        same = namesakes[name, born] if (name := _name(family, given)) else []
        found.append(same[0].identifier if len(same) == 1 else None)
        if len(same) == 1:
            counts[same[0]] += count
    matched = people.with_columns(matched=pl.Series(found, dtype=pl.String))
    joined = rows.join(matched, on=IDENTITY, how="left", nulls_equal=True, maintain_order="left")
    return (
        joined.select(pl.coalesce("patient_id", pl.when(wanted).then("matched"))).to_series(),
        [
            Match(each.pk, each.identifier, each.name, each.birth_date.isoformat(), count)
            for each, count in counts.items()
        ],
    )


def _check_named(rows: pl.DataFrame, patient: Patient | None, doubts: Doubts) -> None:
    """The writer compares the dates of birth."""
    people = rows.filter(pl.col("patient_id").is_null()).select(IDENTITY[:2]).unique().rows()
    names = {name for person in people if (name := _name(*person))}
    if patient is None:
        doubts.ask("patient", f"There is no patient “{doubts.answers.patient}”. Whose is the file?")
    elif len(names) > 1:
        doubts.ask(
            "patient",
            f"The file holds {len(names)} people, so it cannot be one patient's. Name no patient, or split the file.",
        )
    elif names and (own := _name(patient.family_name, patient.given_name)) and own not in names:
        doubts.notes.append("The name in the file is not the name of the patient whom you named.")


def _note_lost_zeros(strangers: pl.Series, known: pl.Series, doubts: Doubts) -> None:
    stripped = known.filter(known.str.starts_with("0")).str.strip_chars_start("0")
    if len(alike := strangers.filter(strangers.is_in(stripped.implode()))):
        doubts.notes.append(
            f"“{alike.min()!s}” is taken as it stands, though a patient has that ID with zeros in front. "
            "A spreadsheet drops such zeros unless the column is formatted as text."
        )
