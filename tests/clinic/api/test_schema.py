"""Schemathesis against every operation in the schema. FUZZ_EXAMPLES=200 makes it a long run."""

import os

import pytest
import schemathesis
from django.core.signals import request_finished, request_started
from django.db import close_old_connections, transaction
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from clinic import records
from clinic.accounts import tokens
from clinic.accounts.actors import SYSTEM
from clinic.api.permissions import RateLimit
from clinic.api.views.reference import schema
from clinic.wsgi import application
from predictors.schema.kinds import KINDS
from tests.clinic.api.client import SAMPLES, one_of_everything

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 4))
CHECKS = [not_a_server_error, status_code_conformance, content_type_conformance, response_schema_conformance]
GOOD_ROWS = SAMPLES | {
    "patients": {"birth_date": "1956-03-14"},
    "readings": {"measured_at": "2026-03-02T09:00:00Z", "pulse": 70},
}


@pytest.fixture
def in_one_transaction(db, monkeypatch):
    """The site closes its connection after each request, which would end the test's transaction."""
    monkeypatch.setattr(RateLimit, "THROTTLE_RATES", {"person": None})
    for signal in (request_started, request_finished):
        signal.disconnect(close_old_connections)
    yield
    for signal in (request_started, request_finished):
        signal.connect(close_old_connections)


def aim(case, keys, data):
    """Random keys would all be turned away at the door, so point the case at real rows, and spoil one value."""
    endpoint = case.path.split("/")[3]
    if "{id}" in case.path:
        case.path_parameters = {"id": keys[endpoint]}
    if endpoint not in KINDS:
        return
    row = records.kind_named(endpoint).records.get(pk=keys[endpoint])
    why = {"fingerprint": records.fingerprint(row), "why": "A test"}
    if case.method == "DELETE":
        case.query = why
    sent = case.body[0] if case.body and isinstance(case.body, list) else case.body
    if sent and isinstance(sent, dict):
        good = why if case.method == "PATCH" else {"patient_id": "P1", **GOOD_ROWS[endpoint]}
        spoilt = data.draw(st.sampled_from(sorted(sent)))
        case.body = good | {spoilt: sent[spoilt]}


@pytest.mark.usefixtures("in_one_transaction")
def test_no_request_makes_a_server_error_or_an_answer_outside_the_schema(patient, nephrologist):
    keys = one_of_everything(patient, nephrologist)
    headers = {"Authorization": f"Bearer {tokens.issue_personal(SYSTEM, nephrologist, 'Fuzzer', 'write')}"}
    api, statuses = schemathesis.openapi.from_dict(schema()), set()
    api.app = application

    for operation in (found.ok() for found in api.get_all_operations()):
        cases = st.one_of(
            [operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode]
        )

        @settings(max_examples=EXAMPLES, derandomize=True, phases=[Phase.generate], deadline=None,
                  suppress_health_check=list(HealthCheck))  # fmt: skip
        @given(case=cases, at_random=st.booleans(), data=st.data())
        def check(case, at_random, data):
            if not at_random:
                aim(case, keys, data)
            with transaction.atomic():
                statuses.add(case.call_and_validate(headers=headers, checks=CHECKS).status_code)
                transaction.set_rollback(True)

        check()
    assert {200, 201, 202, 204, 400} <= statuses
