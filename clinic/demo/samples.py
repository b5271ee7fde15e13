"""Files to try the upload page with, laid out as a device, a laboratory and a spreadsheet would save them.

The frames given here hold naive times, as the ward's clock showed them.
"""

from pathlib import Path

import polars as pl

from clinic.demo.bioimpedance import FREQUENCIES_KHZ
from predictors.schema.variables import LAB_TESTS

BCM_HEADINGS = {
    "weight_kg": "Weight [kg]",
    "height_cm": "Height [cm]",
    "sbp": "BP sys [mmHg]",
    "dbp": "BP dia [mmHg]",
    "oh_l": "OH [L]",
    "tbw_l": "TBW [L]",
    "ecw_l": "ECW [L]",
    "icw_l": "ICW [L]",
    "lti": "LTI [kg/m²]",
    "fti": "FTI [kg/m²]",
    "ltm_kg": "LTM [kg]",
    "atm_kg": "ATM [kg]",
    "fat_kg": "Fat [kg]",
    "cell_mass_kg": "BCM [kg]",
    "v_urea_l": "V urea [L]",
    "re_ohm": "Re [Ohm]",
    "ri_ohm": "Ri [Ohm]",
    "quality": "Quality",
    **{f"z_{khz}_khz": f"Z {khz} kHz [Ohm]" for khz in FREQUENCIES_KHZ},
    **{f"phi_{khz}_khz": f"Phi {khz} kHz [°]" for khz in FREQUENCIES_KHZ},
}
# The sheet's tests, and their decimals in SI units.
SI_DECIMALS = {
    "hemoglobin": 0,
    "albumin": 0,
    "creatinine": 0,
    "bun": 1,
    "potassium": 1,
    "sodium": 0,
    "calcium": 2,
    "phosphate": 2,
}


def write_bcm_export(bcm: pl.DataFrame, patients: pl.DataFrame, path: Path) -> None:
    """The device knows a name and a birth date, but no identifier."""
    bcm.join(patients.drop("height_cm"), on="patient_id", maintain_order="left").select(
        pl.col("family_name").alias("Surname"),
        pl.col("given_name").alias("Name"),
        pl.col("birth_date").alias("Date of birth"),
        pl.col("sex").alias("Sex"),
        pl.col("measured_at").dt.date().alias("Date"),
        pl.col("measured_at").dt.strftime("%H:%M").alias("Time"),
        *(pl.col(name).alias(heading) for name, heading in BCM_HEADINGS.items()),
    ).write_csv(path, date_format="%m/%d/%Y")


def write_lab_sheet(labs: pl.DataFrame, path: Path) -> None:
    """A row a panel and a column a test, in SI units."""
    panels = labs.group_by("patient_id", "sampled_at", maintain_order=True)
    panels.agg(map(_si_column, SI_DECIMALS)).write_csv(path, datetime_format="%Y-%m-%d %H:%M")


def _si_column(code: str) -> pl.Expr:
    test = LAB_TESTS[code]
    unit = test.si_unit or test.unit
    value = pl.col("value").filter(pl.col("test") == code).first() * test.conversions.get(unit, 1)
    return value.round(SI_DECIMALS[code]).alias(f"{'Urea' if code == 'bun' else test.label} ({unit})")


def write_session_sheet(sessions: pl.DataFrame, path: Path) -> None:
    """Semicolons, decimal commas and the day first."""
    sessions.write_csv(path, separator=";", decimal_comma=True, datetime_format="%d.%m.%Y %H:%M")
