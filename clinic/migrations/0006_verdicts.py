"""Adds verdicts and the grounds for barring a model, and works them out for the versions already stored.

It reads what release 0.1.0 wrote, so its words and limits are literal and do not follow the code.
"""

import re

from django.db import migrations, models

# That release stored no interval for R². Against a constant chosen in hindsight, noise scores about zero.
MIN_R2 = 0.1
MIN_EVENTS = 5
DEFINITIONS = {
    "fall20": "Systolic fall of 20 mmHg or more",
    "nadir90": "Systolic under 90 mmHg (lower in children)",
    "fall20_map10": "Systolic fall of 20 or MAP fall of 10 mmHg or more",
}
# By family: the baseline of that release, and the key of the chart that matters.
FIRST_SCREENS = {
    "hydration": ("the last BCM measurement plus the change in weight", "bland-altman"),
    "dry-weight": ("a fixed share of the latest pre-dialysis weight", "bland-altman"),
    "mortality": ("age alone", "risk_groups"),
    "idh-pre": ("the patient’s rate over 12 sessions", ""),
    "idh-live": ("the latest reading", ""),
}


def judge_stored_versions(apps, schema_editor):
    for report in apps.get_model("clinic", "ModelReport").objects.select_related("version").iterator(50):
        version = report.version
        version.rule_serves = version.method == "baseline"
        version.verdicts = [
            verdict(*figures, rule_serves=version.rule_serves) for figures in stored_figures(version, report)
        ]
        version.awaits_safety_check = version.status != "comparison"
        version.save(update_fields=["rule_serves", "verdicts", "awaits_safety_check"])

        simple_rule, chart_key = FIRST_SCREENS[version.family]
        report.first_screen = {"simple_rule": simple_rule, "counts": [], "not_for": [], "chart_key": chart_key}
        report.save(update_fields=["first_screen"])


def verdict(outcome, label, skill, gain, *, rule_serves):
    """`skill` is the lower end of an interval, and `gain` both ends of one. Above zero is better."""
    acted_on = outcome not in ("fall20", "fall20_map10")
    # A high start foretells a fall of 20 even in random readings, so only a low systolic rules out noise.
    shows_skill = acted_on and skill is not None and skill > 0

    if skill is not None and skill <= 0:
        finding = "no_skill"
    elif skill is None or gain is None:
        finding = "too_few"
    elif rule_serves or gain[0] <= 0 <= gain[1]:
        finding = "no_gain"
    else:
        finding = "better" if gain[0] > 0 else "worse"
    return {
        "outcome": outcome, "label": label, "finding": finding, "shows_skill": shows_skill, "acted_on": acted_on,
    }


def stored_figures(version, report):
    """Each outcome's code, label, skill and gain."""
    blocks = (block for section in report.sections for block in section["blocks"])
    tables = [block for block in blocks if isinstance(block, dict) and block["kind"] == "table"]

    if version.family in ("hydration", "dry-weight"):
        r2, excess = version.held_out.get("r2"), report.details.get("rmse_difference_interval")
        outcome = ("oh", "OH") if version.family == "hydration" else ("dry_weight", "Dry weight")
        yield *outcome, None if r2 is None else r2 - MIN_R2, excess and (-excess[1], -excess[0])

    elif version.family == "mortality":
        figures = column_of(tables, "Model", having="Gain in held-out C")
        yield "death", "Death", over_chance(figures.get("Held-out C")), ends(figures.get("Gain in held-out C"))

    else:
        for outcome, label in DEFINITIONS.items():
            figures = column_of(tables, label, having="AUROC gain")
            events, rows = numbers(figures.get("Events", "0 of 0"))
            skill = over_chance(figures["AUROC"]) if min(events, rows - events) >= MIN_EVENTS else None
            yield outcome, label, skill, ends(figures.get("AUROC gain"))


def column_of(tables, heading, having):
    """A column's cells by row, from the first table that has the row named in `having`."""
    table = next((table for table in tables if any(row[0] == having for row in table["rows"])), None)
    if table is None or heading not in table["columns"]:
        return {}
    return {row[0]: row[table["columns"].index(heading)] for row in table["rows"]}


def numbers(cell):
    """Those in a cell such as “0.077 (−0.023 to 0.177)” or “29 of 1,360”."""
    plain = (cell or "").replace("−", "-").replace(",", "")
    return [float(number) for number in re.findall(r"-?\d+\.?\d*", plain)]


def ends(cell):
    return numbers(cell)[1:] or None


def over_chance(cell):
    return ends(cell)[0] - 0.5 if ends(cell) else None


def bar_versions_of_undone_uploads(apps, schema_editor):
    """Only the audit log says why these were withdrawn. Versions already replaced then had learned the same."""
    ModelVersion, Upload, AuditEntry = (
        apps.get_model("clinic", name) for name in ("ModelVersion", "Upload", "AuditEntry")
    )
    entries = AuditEntry.objects.filter(action="change", subject__startswith="Model ", subject__endswith=" undone")

    for subject, undone_at in entries.values_list("subject", "at"):
        version_pk, upload_pk = re.findall(r"\d+", subject)
        withdrawn = ModelVersion.objects.filter(pk=version_pk).first()
        upload = Upload.objects.filter(pk=upload_pk).first()
        if withdrawn is None:
            continue

        since = (upload.began_at or upload.created_at) if upload else withdrawn.trained_at
        ModelVersion.objects.filter(
            family=withdrawn.family, patient=withdrawn.patient_id, trained_at__range=(since, undone_at)
        ).update(barred_because=f"it learned from upload {upload_pk}, which was undone")


class Migration(migrations.Migration):

    dependencies = [
        ('clinic', '0005_merges_and_chairs'),
    ]

    operations = [
        migrations.CreateModel(
            name='TrainingReadiness',
            fields=[
                ('family', models.CharField(max_length=20, primary_key=True, serialize=False)),
                ('refusal', models.TextField(blank=True)),
                ('counts', models.JSONField(default=list)),
                ('counted_at', models.DateTimeField()),
            ],
        ),
        migrations.AddField(
            model_name='modelreport',
            name='first_screen',
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name='modelversion',
            name='approval_reason',
            field=models.TextField(blank=True, default=''),
        ),
        migrations.AddField(
            model_name='modelversion',
            name='awaits_safety_check',
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name='modelversion',
            name='barred_at',
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name='modelversion',
            name='barred_because',
            field=models.TextField(blank=True, default=''),
        ),
        migrations.AddField(
            model_name='modelversion',
            name='rule_serves',
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name='modelversion',
            name='verdicts',
            field=models.JSONField(default=list),
        ),
        migrations.AlterField(
            model_name='modelversion',
            name='status',
            field=models.CharField(choices=[('candidate', 'Candidate'), ('approved', 'Approved'), ('replaced', 'Replaced'), ('withdrawn', 'Withdrawn'), ('declined', 'Declined'), ('comparison', 'For comparison')], max_length=10),
        ),
        migrations.RunPython(judge_stored_versions, migrations.RunPython.noop),
        migrations.RunPython(bar_versions_of_undone_uploads, migrations.RunPython.noop),
    ]
