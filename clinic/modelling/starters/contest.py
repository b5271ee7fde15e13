"""Sets a model trained here against the starter in use, on the sessions that were held out from it."""

from dataclasses import replace

from sklearn.metrics import log_loss

from clinic.modelling import predicting, starters
from clinic.refusal import Refusal
from predictors.evaluation import Trained
from predictors.families import idh_live, idh_pre
from predictors.history import History
from predictors.reporting.report import Report
from predictors.reporting.verdicts import approval, deciding

LOW_RISK = {"idh-pre": idh_pre.low_risk, "idh-live": idh_live.low_risk}
# In a report's held-out figures: each one's log loss for a low systolic, so that calibration counts too.
LOCAL_LOSS, STARTER_LOSS = "log_loss_for_a_low", "starter_log_loss_for_a_low"


def beside_the_starter(family: str, trained: Trained, history: History) -> Trained:
    """The trained model, with the starter's score on the same rows in its report, where a starter serves."""
    version, report = starters.serving(family), trained.report
    if version is None:
        return trained
    try:
        starter = predicting.load_model(version, version.sha256)
    except Refusal:
        # A starter that cannot be read gives no numbers, and must not hold up its replacement.
        return trained

    rows = trained.predictions.filter(definition=deciding(report.verdicts).outcome)
    losses = {LOCAL_LOSS: float("nan"), STARTER_LOSS: float("nan")}
    if len(rows):
        risks = {
            LOCAL_LOSS: rows["predicted"].to_numpy(),
            STARTER_LOSS: LOW_RISK[family](starter, history, rows.select("patient_id", "at")),
        }
        losses = {name: log_loss(rows["observed"], risk, labels=[0, 1]) for name, risk in risks.items()}
    report = replace(report, held_out=report.held_out | losses)

    finding = "was not shown to foresee" if falls_short(report) else "foresaw"
    sentence = f"On the same records, it {finding} low pressures better than the starter model."
    first_screen = replace(report.first_screen, counts=[*report.first_screen.counts, sentence])
    return replace(trained, report=replace(report, first_screen=first_screen))


def falls_short(report: Report) -> bool:
    """Whether a model was set against a starter, and did not do better.

    It must also have shown skill, since among sessions with no lows the lower risk would always win.
    """
    if STARTER_LOSS not in report.held_out:
        return False
    has_lower_loss = report.held_out[LOCAL_LOSS] < report.held_out[STARTER_LOSS]
    return not (has_lower_loss and approval(report.verdicts) == "allowed")
