"""Asks why a plan goes past the patient's prescribed cap, and keeps the answer with the session."""

from collections.abc import Sequence

from clinic import records
from clinic.records.kinds.prescriptions import PAST_THE_CAP
from clinic.web.common.record_forms import RecordForm, field_for
from predictors.schema.variables import VARIABLES

CAP_REASON = VARIABLES["cap_reason"]


class SessionRecordForm(RecordForm):
    """Adds or corrects a session. The box for the reason appears only once it is needed."""

    kind = "sessions"

    def save(self) -> bool:
        if CAP_REASON.code in self.data:
            self._add_reason_box()
        return super().save()

    def write(self) -> Sequence[str]:
        """A reason answers the writer's questions about caps. Its other questions are still to be confirmed."""
        questions = super().write()
        about_caps = [question for question in questions if question.startswith(PAST_THE_CAP)]
        if not about_caps:
            return questions

        reason = self.cleaned_data.get(CAP_REASON.code)
        if not reason:
            self._add_reason_box()
            self.fields[CAP_REASON.code].widget.attrs["autofocus"] = True
            message = " ".join([*about_caps, "Keep within it, or give the reason."])
            raise records.Invalid((CAP_REASON.code, message))

        records.correct(self.saved.record, {CAP_REASON.code: reason}, self.request.user, "Went past the cap")
        return [question for question in questions if question not in about_caps]

    def _add_reason_box(self) -> None:
        self.fields.setdefault(CAP_REASON.code, field_for(CAP_REASON))
