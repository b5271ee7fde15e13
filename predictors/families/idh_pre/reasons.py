"""The inputs that most set a session's risk apart from the unit's, as sentences."""

from collections import defaultdict
from typing import Any

import polars as pl

from predictors.families.idh_pre.inputs import FEATURES
from predictors.families.idh_pre.models import HEADLINE, Part, RiskModel, SimpleRule
from predictors.hypotension.definitions import ACTED_ON, NEAR_LIMIT
from predictors.reporting.wording import number
from predictors.schema.variables import VARIABLES

MAX_REASONS = 3
# In log-odds; at even odds, about two and a half percentage points.
MIN_WEIGHT = 0.1
# A patient who starts low seldom falls by 20, yet is the one in danger. From this risk, that reason leads.
NOTABLE_NADIR_RISK = 0.2


def reasons(model: RiskModel | SimpleRule, session: pl.DataFrame) -> list[str]:
    row = session.row(0, named=True)
    sentences = _cautions(row)

    if isinstance(model, SimpleRule):
        for definition in (ACTED_ON, HEADLINE):
            if fact := _fact("record", definition, row):
                sentences[f"{definition} record"] = f"{fact}."
    else:
        for definition, theme, weight in _weighed(model, session):
            if fact := _fact(theme, definition, row):
                side = "above" if weight > 0 else "below"
                sentence = f"{fact}: associated with {side}-average risk of {_event(definition, row)}."
                sentences.setdefault(theme, sentence)

    return list(sentences.values())[:MAX_REASONS] or ["No single input stands out."]


def _cautions(row: dict[str, Any]) -> dict[str, str]:
    """What staff should know whatever the model makes of it, by theme."""
    cautions = {}
    if row["start_over_limit"] < 0:
        cautions["pressure"] = (
            f"Systolic is already under {row['nadir_limit']:.0f} before dialysis, at {row['pre_sbp']:.0f} mmHg."
        )
    if row["doubtful_weight_kg"] is not None:
        cautions["pre_weight_kg"] = f"{doubtful_weight(row)}, so it was not used. Check it."
    if row["usual_pre_sbp"] is None:
        cautions["record"] = "No recent session is on record, so this estimate is less certain than most."
    return cautions


def _weighed(model: RiskModel, session: pl.DataFrame) -> list[tuple[str, str, float]]:
    """Each reason's definition, theme and weight, in the order to give them."""
    weighed = [(HEADLINE, *pair) for pair in _weights(model.parts[HEADLINE], session)]
    if (nadir := model.parts.get(ACTED_ON)) and nadir.risk(session)[0] >= NOTABLE_NADIR_RISK:
        raising = [(ACTED_ON, theme, weight) for theme, weight in _weights(nadir, session) if weight > 0]
        return raising[:2] + weighed
    return weighed


def doubtful_weight(row: dict[str, Any]) -> str:
    return (
        f"The weight of {row['doubtful_weight_kg']:.1f} kg is far from this patient's usual "
        f"{row['pre_weight_kg']:.1f} kg"
    )


def _event(definition: str, row: dict[str, Any]) -> str:
    """The limit is given as a number, since a unit may flag readings at another."""
    return f"a systolic under {row['nadir_limit']:.0f}" if definition == "nadir90" else "a fall of 20 mmHg"


def _weights(part: Part, session: pl.DataFrame) -> list[tuple[str, float]]:
    """The themes that matter, strongest first. An input that was not recorded is never a reason."""
    row = session.row(0, named=True)
    weights: dict[str, float] = defaultdict(float)
    shares = part.classifier.contributions(part.inputs(session))[0]
    for name, share in zip(part.preparation.columns, shares, strict=True):
        if row[name] is not None:
            weights[FEATURES[name].theme or name] += share

    strong = [
        (theme, weight)
        for theme, weight in weights.items()
        if abs(weight) >= MIN_WEIGHT and not _would_mislead(theme, weight, row)
    ]
    return sorted(strong, key=lambda pair: -abs(pair[1]))


def _would_mislead(theme: str, weight: float, row: dict[str, Any]) -> bool:
    """Whether the reason could be read as advice to undo a treatment, or as comfort from an abnormal value."""
    reassures = weight < 0
    match theme:
        case "record":
            return False
        case "pressure":
            return reassures and row["start_over_limit"] < NEAR_LIMIT
        case "ultrafiltration":
            # A gentler plan than usual is never blamed, nor a harder one praised.
            return weight * (row["uf_rate_over_usual"] or 0) < 0

    if FEATURES[theme].is_prescribed:
        return True
    usual = VARIABLES[theme].usual if theme in VARIABLES else None
    return reassures and usual is not None and not usual[0] <= row[theme] <= usual[1]


def _fact(theme: str, definition: str, row: dict[str, Any]) -> str:
    match theme:
        case "pressure" if row["usual_pre_sbp"] is None:
            return f"Pre-dialysis systolic is {row['pre_sbp']:.0f} mmHg"
        case "pressure":
            return (
                f"Systolic starts at {row['pre_sbp']:.0f} mmHg (usually {row['usual_pre_sbp']:.0f}), and "
                f"earlier sessions point to a low of about {row['expected_nadir_sbp']:.0f}"
            )
        case "record":
            events, sessions = row[f"{definition}_events"], row[f"{definition}_sessions"]
            if not sessions:
                return ""
            if sessions == 1:
                return (
                    f"The one earlier session {'had' if events else 'did not have'} {_event(definition, row)}"
                )
            return f"{events:.0f} of the last {sessions} sessions had {_event(definition, row)}"
        case "ultrafiltration":
            usual = "" if row["usual_uf_rate"] is None else f" (usually {row['usual_uf_rate']:.1f})"
            return f"Planned ultrafiltration is {row['uf_rate']:.1f} mL/kg/h{usual}"

    feature, value = FEATURES[theme], row[theme]
    if feature.answers:
        return feature.answers[int(value)]
    amount = number(value, feature.decimals)
    return f"{feature.label} is {amount}{'' if feature.unit == '%' else ' '}{feature.unit}".strip()
