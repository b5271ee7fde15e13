import polars as pl
import pytest

from clinic.demo.simulation import Size, simulate
from tests.clinic.demo.units import NOW, with_truth


@pytest.fixture(scope="module")
def mixed():
    return simulate(Size(200, 20, 0, 180, 0, 10), seed=1, now=NOW)


@pytest.mark.parametrize(
    ("kind", "weight"), [("sessions", "pre_weight"), ("sessions", "post_weight"), ("bcm", "weight")]
)
def test_the_truth_names_exactly_the_weights_that_are_wrong(mixed, kind, weight):
    weights = with_truth(mixed, kind).drop_nulls(f"{weight}_kg")
    weights = weights.select(
        child=pl.col("patient_id") > "DEMO-180",
        error=f"{weight}_error",
        excess=(pl.col(f"{weight}_kg") - pl.col(f"true_{weight}_kg")).round(1),
    )
    wrong = weights.drop_nulls("error")

    assert (weights["error"].is_null() == (weights["excess"] == 0)).all()
    assert len(wrong) / len(weights) == pytest.approx(0.0075, abs=0.003)
    assert wrong.filter(error="wheelchair")["excess"].is_between(11, 19).all()
    assert wrong["excess"].abs().min() >= 3
    assert set(wrong["error"]) == {"mistyped", "wheelchair"}
    assert set(wrong["child"]) == {True, False}


def test_a_wrong_weight_misleads_the_bcm_about_tissue(mixed):
    wheelchairs = with_truth(mixed, "bcm").filter(weight_error="wheelchair", failed=False)
    normohydration_weight = wheelchairs["weight_kg"] - wheelchairs["oh_l"]
    assert (normohydration_weight - wheelchairs["true_dry_weight_kg"]).min() > 8
