import pytest

from clinic import records
from clinic.accounts.actors import SYSTEM
from tests.clinic.writing import add, at


def reviews(patient):
    return list(patient.bcm.order_by("measured_at").values_list("review", flat=True))


def test_rejecting_the_good_measurement_leaves_its_flagged_neighbour_out(patient):
    add("bcm", measured_at=at(), oh_l=-1.0, icw_l=28.0)
    good = add("bcm", measured_at=at(5), oh_l=2.0, icw_l=19.0)
    assert reviews(patient) == ["flagged", "sound"]

    records.review_bcm(good, False, SYSTEM)
    add("bcm", measured_at=at(days=30), oh_l=1.8, icw_l=19.5)
    assert reviews(patient) == ["flagged", "rejected", "sound"]


def test_a_rejected_measurement_puts_no_later_one_in_doubt(patient):
    records.review_bcm(add("bcm", measured_at=at(), oh_l=6.0, icw_l=12.0), False, SYSTEM)
    add("bcm", measured_at=at(5), oh_l=2.0, icw_l=19.0)
    assert reviews(patient) == ["rejected", "sound"]


@pytest.mark.parametrize(("quality", "review"), [(40, "flagged"), (95, "sound"), (None, "sound")])
def test_a_measurement_of_low_quality_is_flagged(patient, quality, review):
    measurement = add("bcm", measured_at=at(), oh_l=2.0, quality=quality)
    assert measurement.review == review
    assert records.correct(measurement, {"quality": 94}, SYSTEM, "A slip").record.review == "sound"


def test_the_review_shows_the_quality_that_flagged_a_measurement(patient, client_of, nurse):
    add("bcm", measured_at=at(), oh_l=2.0, quality=40)
    assert "Quality 40" in client_of(nurse).get("/fluid/bcm-review/").text
