"""Body composition monitor (BCM) measurements, with the device's noise and its failures."""

import numpy as np
import polars as pl

from clinic.demo.circulation import BLOOD_L_PER_KG, CUFF_ERROR_MMHG, STEP_MINUTES, cuff_values
from clinic.demo.clock import DAY, Clock
from clinic.demo.cohort import Cohort
from clinic.demo.schedule import SESSIONS_A_MONTH
from clinic.demo.treatment import Treatment
from clinic.demo.weighing import draw_wheelchairs, record_weights

DENSE_DAYS = 180
NEVER_MEASURED_SHARE = 0.08
FAILED_SHARE = 0.03
MAX_OH_L = 20
ECW_ERROR, ICW_ERROR = 0.012, 0.025
# Litres of water in a kilogram of lean tissue, adipose tissue and excess fluid.
LEAN_ECW, ADIPOSE_ECW, EXCESS_ECW = 0.266, 0.127, 0.98
LEAN_ICW, ADIPOSE_ICW = 0.437, 0.070
TRUTH_COLUMNS = ["true_oh_l", "failed", "true_weight_kg", "weight_error", "true_dry_weight_kg"]


def _frequencies_khz() -> np.ndarray:
    khz = np.maximum(np.geomspace(5, 1000, 50).round(), np.arange(5, 55)).astype(int)
    khz[np.abs(khz - 50).argmin()] = 50
    return khz


FREQUENCIES_KHZ = _frequencies_khz()


def bcm_table(
    cohort: Cohort, treatment: Treatment, dense: np.ndarray, clock: Clock, rng: np.random.Generator
) -> pl.DataFrame:
    """The import columns, then `TRUTH_COLUMNS`. `dense` marks patients measured every hour."""
    schedule, course, body = treatment.schedule, treatment.course, treatment.body
    session, minute = _occasions(cohort, treatment, dense, clock, rng)

    # A failed measurement comes first, and the nurse repeats it a minute or two later.
    failures = np.flatnonzero(rng.random(len(session)) < FAILED_SHARE)
    # The last dense patient's export is the sample file, which should always show one.
    dense_occasions = np.flatnonzero(dense[schedule.patient[session]])
    failures = np.union1d(failures, dense_occasions[-20:-19])
    occasion = np.sort(np.concatenate([np.arange(len(session)), failures]))
    failed = np.diff(occasion, append=-1) == 0
    session, minute, count = session[occasion], minute[occasion], len(occasion)
    at = schedule.start[session] + minute - failed * rng.integers(1, 3, count)

    patient = schedule.patient[session]
    step = minute.clip(0, schedule.minutes[session]) // STEP_MINUTES
    removed = course.removed_l(session)[np.arange(count), step]
    true_oh = treatment.truth["true_pre_oh_l"].to_numpy()[session] - removed
    day = schedule.day_index[session]
    lean, adipose = body.lean_kg[patient, day], body.adipose_kg[patient, day]
    shortfall = course.shortfall[session, step]

    # The limbs, which the current mostly sees, still hold what has left the blood but not been refilled.
    seen_oh = true_oh + 0.5 * shortfall * BLOOD_L_PER_KG * (lean + adipose)
    build = rng.lognormal(0, 0.015, len(cohort))[patient]
    ecw = (LEAN_ECW * lean + ADIPOSE_ECW * adipose + EXCESS_ECW * seen_oh) * build
    icw = (LEAN_ICW * lean + ADIPOSE_ICW * adipose) * np.where(failed, rng.uniform(1.45, 1.7, count), 1)

    before, after = minute < 0, minute > schedule.minutes[session]
    charted = treatment.sessions[session]
    weight = np.where(after, charted["post_weight_kg"], charted["pre_weight_kg"] - removed).round(1)
    # A repeat keeps the weight that was typed for the failed measurement.
    typed_weight, weight_error = record_weights(weight, draw_wheelchairs(count, rng), rng)
    typed_for = np.arange(count) + failed
    typed_weight, weight_error = typed_weight[typed_for], weight_error[typed_for]

    sbp = np.rint(rng.normal(course.sbp[session, step], CUFF_ERROR_MMHG))
    cuff = cuff_values(treatment.circulation, patient, sbp, shortfall, treatment.pulse_today[session], rng)
    pressures = {
        name: np.select([before, after], [charted[f"pre_{name}"], charted[f"post_{name}"]], cuff[name])
        for name in ("sbp", "dbp")
    }

    height = cohort.height_cm[patient]
    ecw_constant, icw_constant = _mixture_constants(weight, height)
    re_ohm = (ecw_constant / (ecw * rng.lognormal(0, ECW_ERROR, count))) ** 1.5
    ri_ohm = (icw_constant / (icw * rng.lognormal(0, ICW_ERROR, count))) ** 1.5
    device = _device_report(re_ohm, ri_ohm, typed_weight, height)
    characteristic_khz = rng.lognormal(np.log(55), 0.15, len(cohort))[patient] * rng.lognormal(0, 0.03, count)

    # A large patient's worst overload can pass what a record may hold.
    in_range = pl.col("oh_l").abs() <= MAX_OH_L
    return pl.DataFrame(
        {
            "patient_id": charted["patient_id"],
            "measured_at": clock.timestamps(at),
            "oh_l": device.pop("oh_l"),
            "weight_kg": typed_weight,
            "height_cm": height,
            **{name: values.astype(int) for name, values in pressures.items()},
            **device,
            "quality": np.where(failed, rng.uniform(60, 90, count), 99.5 - rng.gamma(3, 1.5, count)).round(1),
            **_spectrum(device["re_ohm"], device["ri_ohm"], characteristic_khz, rng),
            "true_oh_l": true_oh,
            "failed": failed,
            "true_weight_kg": weight,
            "weight_error": weight_error,
            "true_dry_weight_kg": lean + adipose,
        }
    ).filter(at + 2 * failed <= clock.now, in_range)


def _occasions(
    cohort: Cohort, treatment: Treatment, dense: np.ndarray, clock: Clock, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Sessions and minutes into them: monthly beforehand, or before, hourly and after if dense."""
    schedule = treatment.schedule
    patient = schedule.patient
    measurable = cohort.child | (rng.random(len(cohort)) >= NEVER_MEASURED_SHARE)
    monthly = measurable[patient] & ((schedule.turn + patient) % SESSIONS_A_MONTH == 0)
    hourly = dense[patient] & (schedule.start > clock.now - DENSE_DAYS * DAY)
    sessions = np.flatnonzero((monthly | hourly) & ~schedule.away)

    minutes = np.tile([-10, 60, 120, 180, 0], (len(sessions), 1))
    minutes[:, -1] = schedule.minutes[sessions] + 20
    taken = hourly[sessions, None] & (minutes < schedule.minutes[sessions, None] - 10)
    taken[:, 0], taken[:, -1] = True, hourly[sessions]
    row, column = np.nonzero(taken)
    return sessions[row], minutes[row, column] + rng.integers(0, STEP_MINUTES, len(row))


def _mixture_constants(weight: np.ndarray, height_cm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For ECW and ICW, the constant of mixture theory: volume = constant / resistance^⅔."""
    bmi = weight / (height_cm / 100) ** 2
    geometry = (height_cm**2 * np.sqrt(weight)) ** (2 / 3)
    return (0.188 / bmi + 0.2883) * geometry, (5.8758 / bmi + 0.4194) * geometry


def _device_report(
    re_ohm: np.ndarray, ri_ohm: np.ndarray, weight: np.ndarray, height_cm: np.ndarray
) -> dict[str, np.ndarray]:
    """Everything that the device derives from two resistances and the weight typed into it, right or wrong."""
    ecw_constant, icw_constant = _mixture_constants(weight, height_cm)
    ecw, icw = ecw_constant / re_ohm ** (2 / 3), icw_constant / ri_ohm ** (2 / 3)

    oh = 1.136 * ecw - 0.430 * icw - 0.114 * weight
    tissue = weight - oh
    lean = np.minimum((icw - ADIPOSE_ICW * tissue) / (LEAN_ICW - ADIPOSE_ICW), 0.97 * weight)
    adipose = np.maximum(tissue - lean, 0.03 * weight)
    height_m2 = (height_cm / 100) ** 2

    report = {
        "tbw_l": ecw + icw,
        "ecw_l": ecw,
        "icw_l": icw,
        "lti": lean / height_m2,
        "fti": adipose / height_m2,
        "ltm_kg": lean,
        "atm_kg": adipose,
        "fat_kg": 0.735 * adipose,
        "cell_mass_kg": 0.56 * lean,
        "v_urea_l": 0.94 * (ecw + icw),
        "re_ohm": re_ohm,
        "ri_ohm": ri_ohm,
    }
    return {"oh_l": oh.round(2)} | {
        name: values.round(2 if name.endswith("w_l") else 1) for name, values in report.items()
    }


def _spectrum(
    re_ohm: np.ndarray, ri_ohm: np.ndarray, characteristic_khz: np.ndarray, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """The Cole model: impedance falls from Re towards Re and Ri in parallel as current enters the cells."""
    infinite = re_ohm * ri_ohm / (re_ohm + ri_ohm)
    relative = 1j * FREQUENCIES_KHZ[:, None] / characteristic_khz
    impedance = infinite + (re_ohm - infinite) / (1 + relative**0.68)
    magnitude = (np.abs(impedance) * rng.lognormal(0, 0.001, impedance.shape)).round(1)
    phase = rng.normal(-np.angle(impedance, deg=True), 0.02).round(2)
    return {
        f"{name}_{khz}_khz": values
        for name, spectrum in (("z", magnitude), ("phi", phase))
        for khz, values in zip(FREQUENCIES_KHZ, spectrum, strict=True)
    }
