"""The top of the mortality report, for a reader with no statistics."""

from predictors.families.mortality.landmarks import LANDMARKS, Landmark
from predictors.families.mortality.models import ESTABLISHED_YEARS, SIMPLE_RULE, Prognosis
from predictors.prognosis.cohort import CHILD_BANDS, horizon_days
from predictors.prognosis.curves import Comparison
from predictors.reporting.report import FirstScreen


def first_screen(
    model: Prognosis, groups: Comparison, landmarks: list[Landmark], c_index: float, simple_c_index: float
) -> FirstScreen:
    years = model.horizons[0]
    within = "within a year" if years == 1 else f"within {years} years"
    counts = [
        f"Of 100 pairs of patients, it gives the higher risk to the one who dies first in {100 * c_index:.0f}. "
        f"The simple rule does in {100 * simple_c_index:.0f}, and a coin in 50."
    ]

    died = [incidence.at(horizon_days(years)) for incidence in groups.incidences.values()]
    if len(died) > 1 and (lowest := died[0]) and (highest := died[-1]):
        counts.append(
            f"Of 100 patients in its highest third, {100 * highest.value:.0f} died {within}; of 100 in its "
            f"lowest third, {100 * lowest.value:.0f}."
        )

    if established := [landmark for landmark in landmarks if LANDMARKS[landmark.name] >= ESTABLISHED_YEARS]:
        largest = max(established, key=lambda landmark: landmark.patients)
        counts.append(
            f"Of 100 patients with {largest.name} on dialysis, it expected {100 * largest.predicted:.0f} to "
            f"die {within}, and {100 * largest.observed.value:.0f} did."
        )

    return FirstScreen(SIMPLE_RULE.lower(), counts, _not_for(model), chart_key="deaths_by_group")


def _not_for(model: Prognosis) -> list[str]:
    found = []

    bands = [name for number, name in enumerate(CHILD_BANDS) if number not in model.child_bands]
    if bands:
        children = f"Children {' or '.join(bands)}" if model.child_bands else "Children"
        found.append(f"{children}: too few of their own deaths are on record, so they get no figure.")
    if not model.adult_ages:
        found.append("Adults: it learned from children alone.")

    if model.earliest_served > 0:
        found.append("Patients early in their first year of dialysis: it saw too few, so they get no figure.")
    found.append(
        f"Patients with over {model.latest_served - model.horizons[0]:.1f} years on dialysis: it saw too few, "
        "so they get no figure."
    )
    found.append(
        "Anyone acutely ill, or with cancer, heart failure or a dangerous result: it cannot see how much "
        "these add."
    )
    return found
