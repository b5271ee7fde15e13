"""The kinds of record, and the variables that each holds."""

from dataclasses import dataclass, replace

from predictors.schema.variables import VARIABLES, Variable


@dataclass(frozen=True)
class Kind:
    name: str
    label: str
    columns: tuple[str, ...]
    required: tuple[str, ...]
    # Two rows that agree on these columns are the same record.
    key: tuple[str, ...]
    # The column that says when the record came to be known.
    dated_by: str | None
    # Any of its columns that no other kind or model has, and so are not in `VARIABLES`.
    own_variables: tuple[Variable, ...] = ()

    @property
    def variables(self) -> list[Variable]:
        own = {variable.code: variable for variable in self.own_variables}
        return [own.get(code) or VARIABLES[code] for code in self.columns]


def _kind(name: str, label: str, *, required: str, optional: str, key: str, dated_by: str | None) -> Kind:
    needed = tuple(required.split())
    return Kind(name, label, needed + tuple(optional.split()), needed, tuple(key.split()), dated_by)


# The seven that models read, which make up a `History`.
KINDS = {
    kind.name: kind
    for kind in (
        _kind(
            "patients",
            "Patients",
            required="patient_id birth_date",
            optional="family_name given_name sex diabetes first_dialysis_date admitted_date height_cm unit",
            key="patient_id",
            dated_by=None,
        ),
        _kind(
            "sessions",
            "Sessions",
            required="patient_id started_at",
            optional="ended_at planned_minutes pre_weight_kg post_weight_kg pre_sbp pre_dbp pre_pulse "
            "post_sbp post_dbp post_pulse body_temp_c uf_goal_ml uf_removed_ml modality dialyser "
            "blood_flow dialysate_flow dialysate_temp dialysate_sodium",
            key="patient_id started_at",
            dated_by="started_at",
        ),
        _kind(
            "readings",
            "Readings",
            required="patient_id measured_at",
            optional="sbp dbp map pulse arterial_pressure venous_pressure tmp blood_flow dialysate_flow "
            "uf_rate uf_volume dialysate_temp dialysate_sodium conductivity",
            key="patient_id measured_at",
            dated_by="measured_at",
        ),
        _kind(
            "labs",
            "Lab results",
            required="patient_id sampled_at test value",
            optional="unit timing",
            key="patient_id sampled_at test timing",
            dated_by="sampled_at",
        ),
        _kind(
            "bcm",
            "BCM measurements",
            required="patient_id measured_at oh_l",
            optional="weight_kg height_cm sbp dbp tbw_l ecw_l icw_l lti fti ltm_kg atm_kg fat_kg "
            "cell_mass_kg v_urea_l re_ohm ri_ohm quality",
            key="patient_id measured_at",
            dated_by="measured_at",
        ),
        _kind(
            "dry_weights",
            "Dry weights",
            required="patient_id set_on dry_weight_kg",
            optional="reason",
            key="patient_id set_on",
            dated_by="set_on",
        ),
        _kind(
            "outcomes",
            "Outcomes",
            required="patient_id date outcome",
            optional="",
            key="patient_id date outcome",
            dated_by="date",
        ),
    )
}


def _with(kind: Kind, more: str) -> Kind:
    return replace(kind, columns=(*kind.columns, *more.split()))


# What a file may hold: those seven, some with more columns, what staff note at the chair, and what
# stands between sessions.
FILE_KINDS = KINDS | {
    "patients": _with(KINDS["patients"], "dialysis_days shift chair dry_weight_kg"),
    "sessions": _with(KINDS["sessions"], "chair cap_reason"),
    "readings": _with(KINDS["readings"], "new_cuff"),
    "bcm": _with(KINDS["bcm"], "review"),
    "events": _kind(
        "events",
        "Symptoms and actions",
        required="patient_id at event",
        optional="note",
        key="patient_id at event",
        dated_by="at",
    ),
    "missed_sessions": _kind(
        "missed_sessions",
        "Missed sessions",
        required="patient_id date reason",
        optional="",
        key="patient_id date",
        dated_by="date",
    ),
    "prescriptions": _kind(
        "prescriptions",
        "Prescriptions",
        required="patient_id prescribed_at",
        optional="planned_minutes max_uf_goal_ml max_uf_rate modality dialyser blood_flow dialysate_flow "
        "dialysate_temp dialysate_sodium pinned_note",
        key="patient_id prescribed_at",
        dated_by="prescribed_at",
    ),
    "absences": _kind(
        "absences",
        "Absences",
        required="patient_id away_from whereabouts",
        optional="back_on note",
        key="patient_id away_from",
        dated_by="away_from",
    ),
}

# A BCM spectrum is a column for each frequency: impedance (Ω) as z_50_khz, phase (°) as phi_50_khz.
SPECTRUM_COLUMN = r"^(z|phi)_\d+(\.\d+)?_khz$"

# The parts of a session's row: what is measured before it, what is planned, and how it is run.
BEFORE = ("started_at", "pre_weight_kg", "pre_sbp", "pre_dbp", "pre_pulse", "body_temp_c")
PLAN = ("uf_goal_ml", "planned_minutes")
PRESCRIPTION = ("modality", "dialyser", "blood_flow", "dialysate_flow", "dialysate_temp", "dialysate_sodium")
# What it holds only once it has ended.
CLOSING_COLUMNS = ("ended_at", "post_weight_kg", "post_sbp", "post_dbp", "post_pulse", "uf_removed_ml")
