from datetime import date, timedelta

import pytest
from django.urls import reverse

from clinic.models import FluidReview
from tests.clinic.fluid_records import settled, suggest
from tests.clinic.web.filling import confirm


def tab(patient):
    return reverse("patient-fluid", args=[patient.pk])


def opened(client, patient):
    """The function that submits the form as this page drew it."""
    form = client.get(tab(patient)).context["form"]
    hidden = {field.name: field.value() or "" for field in form.hidden_fields()}
    return lambda **typed: client.post(tab(patient), {"reason": "Oedema", **hidden, **typed})


def weights(patient):
    return list(patient.dry_weights.order_by("set_on").values_list("dry_weight_kg", flat=True))


@pytest.fixture
def doctor(nephrologist, client_of):
    return client_of(nephrologist)


@pytest.fixture
def overloaded(unit):
    return settled(unit, "A", oh_l=3)


def test_a_decision_keeps_what_the_model_showed_and_moves_on(unit, doctor, nephrologist, overloaded):
    following, shown = settled(unit, "B", oh_l=3), suggest(overloaded, 69.4)
    submit = opened(doctor, overloaded)
    suggest(overloaded, 71)
    assert submit(dry_weight_kg="69,5").url == tab(following)
    new = overloaded.dry_weights.get(set_on=unit.today())
    assert (new.dry_weight_kg, new.reason, new.author, new.prediction) == (
        69.5,
        "Oedema",
        nephrologist,
        shown,
    )
    assert FluidReview.objects.get().dry_weight_prediction == shown


def test_keeping_the_weight_finishes_the_round(doctor, overloaded):
    response = opened(doctor, overloaded)(keep="", reason="")
    assert response.url == reverse("fluid-round")
    assert not doctor.get(response.url).context["page"]
    assert weights(overloaded) == [70]


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ({"dry_weight_kg": "69.5", "reason": " "}, "Give the reason"),
        ({"dry_weight_kg": ""}, "Type the new"),
        ({"dry_weight_kg": "nan"}, "number"),
        ({"dry_weight_kg": "695"}, "300"),
        ({"dry_weight_kg": "69.5", "keep": ""}, "clear it to keep"),
        ({"dry_weight_kg": "69.4"}, "0.6 kg lower"),
        ({"dry_weight_kg": "59.4", "confirmed": "69.4"}, "10.6 kg lower"),
    ],
)
def test_nothing_is_saved_and_the_page_says_why(doctor, overloaded, typed, message):
    assert message in opened(doctor, overloaded)(**typed).text
    assert weights(overloaded) == [70]
    assert not FluidReview.objects.exists()


def test_a_childs_step_is_judged_against_their_weight(unit, doctor):
    child = settled(unit, "C", born=date.today() - timedelta(days=3000), dry=25.0)
    submit = opened(doctor, child)
    asked = submit(dry_weight_kg="25.3")
    assert "0.3 kg higher" in asked.text
    assert confirm(asked).status_code == 302
    assert weights(child) == [25, 25.3]


def test_the_second_of_two_people_is_told_and_may_then_correct_it(doctor, overloaded):
    first, second = opened(doctor, overloaded), opened(doctor, overloaded)
    first(dry_weight_kg="69.5")
    assert "is now 69.5 kg" in second(dry_weight_kg="69.7").text
    assert weights(overloaded) == [70, 69.5]
    opened(doctor, overloaded)(dry_weight_kg="69.7")
    assert weights(overloaded) == [70, 69.7]


def test_a_form_lands_on_its_own_patient(unit, doctor, overloaded):
    other = settled(unit, "B")
    submit = opened(doctor, overloaded)
    opened(doctor, other)
    assert submit(dry_weight_kg="69.5", suggestion=suggest(other, 70).pk).status_code == 200
    submit(dry_weight_kg="69.5")
    assert (weights(overloaded), weights(other)) == ([70, 69.5], [70])


def test_only_the_units_nephrologists_decide(nurse, outsider, client_of, overloaded):
    assert "New dry weight" not in client_of(nurse).get(tab(overloaded)).text
    typed = {"dry_weight_kg": "69.5", "reason": "Oedema"}
    assert [client_of(user).post(tab(overloaded), typed).status_code for user in (nurse, outsider)] == [
        403,
        404,
    ]
