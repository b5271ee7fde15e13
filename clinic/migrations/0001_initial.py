import django.contrib.auth.validators
import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
    ]

    operations = [
        migrations.CreateModel(
            name='User',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('password', models.CharField(max_length=128, verbose_name='password')),
                ('last_login', models.DateTimeField(blank=True, null=True, verbose_name='last login')),
                ('username', models.CharField(max_length=150, unique=True, validators=[django.contrib.auth.validators.UnicodeUsernameValidator()])),
                ('roles', models.JSONField(default=list)),
                ('is_active', models.BooleanField(default=True)),
            ],
            options={
                'abstract': False,
            },
        ),
        migrations.CreateModel(
            name='ModelVersion',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('family', models.CharField(max_length=20)),
                ('status', models.CharField(choices=[('candidate', 'Candidate'), ('approved', 'Approved'), ('replaced', 'Replaced'), ('withdrawn', 'Withdrawn'), ('comparison', 'For comparison')], max_length=10)),
                ('method', models.CharField(max_length=40)),
                ('method_label', models.CharField(max_length=200)),
                ('summary', models.TextField()),
                ('beats_baseline', models.BooleanField()),
                ('held_out', models.JSONField()),
                ('baseline', models.JSONField()),
                ('seconds', models.FloatField()),
                ('file', models.FileField(upload_to='models')),
                ('sha256', models.CharField(max_length=64)),
                ('trained_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('decided_at', models.DateTimeField(null=True)),
                ('decided_by', models.ForeignKey(null=True, on_delete=django.db.models.deletion.PROTECT, related_name='+', to=settings.AUTH_USER_MODEL)),
                ('trained_by', models.ForeignKey(null=True, on_delete=django.db.models.deletion.PROTECT, related_name='+', to=settings.AUTH_USER_MODEL)),
            ],
        ),
        migrations.CreateModel(
            name='Patient',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('identifier', models.CharField(max_length=64, unique=True)),
                ('birth_date', models.DateField()),
                ('birth_date_precision', models.CharField(choices=[('day', 'Day'), ('month', 'Month'), ('year', 'Year')], default='day', max_length=5)),
                ('family_name', models.CharField(blank=True, max_length=200)),
                ('given_name', models.CharField(blank=True, max_length=200)),
                ('sex', models.CharField(blank=True, max_length=1)),
                ('diabetes', models.BooleanField(null=True)),
                ('first_dialysis_date', models.DateField(null=True)),
                ('first_dialysis_date_precision', models.CharField(choices=[('day', 'Day'), ('month', 'Month'), ('year', 'Year')], default='day', max_length=5)),
                ('admitted_date', models.DateField(null=True)),
                ('admitted_date_precision', models.CharField(choices=[('day', 'Day'), ('month', 'Month'), ('year', 'Year')], default='day', max_length=5)),
                ('height_cm', models.FloatField(null=True)),
                ('left_on', models.DateField(null=True)),
                ('left_because', models.CharField(blank=True, max_length=20)),
            ],
        ),
        migrations.CreateModel(
            name='Unit',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name', models.CharField(max_length=100, unique=True)),
                ('time_zone', models.CharField(max_length=64)),
            ],
            options={
                'ordering': ['id'],
            },
        ),
        migrations.CreateModel(
            name='AuditEntry',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('at', models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
                ('action', models.CharField(choices=[('view', 'View'), ('change', 'Change'), ('export', 'Export'), ('administer', 'Administer'), ('sign_in', 'Sign In')], max_length=10)),
                ('subject', models.CharField(max_length=300)),
                ('user', models.ForeignKey(null=True, on_delete=django.db.models.deletion.PROTECT, related_name='+', to=settings.AUTH_USER_MODEL)),
            ],
        ),
        migrations.CreateModel(
            name='ModelReport',
            fields=[
                ('version', models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, primary_key=True, related_name='report', serialize=False, to='clinic.modelversion')),
                ('sections', models.JSONField()),
                ('details', models.JSONField()),
            ],
        ),
        migrations.AddField(
            model_name='modelversion',
            name='patient',
            field=models.ForeignKey(null=True, on_delete=django.db.models.deletion.PROTECT, related_name='model_versions', to='clinic.patient'),
        ),
        migrations.CreateModel(
            name='Job',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('kind', models.CharField(max_length=20)),
                ('lane', models.CharField(choices=[('prediction', 'Prediction'), ('training', 'Training')], max_length=10)),
                ('title', models.CharField(max_length=200)),
                ('arguments', models.JSONField(default=dict)),
                ('key', models.CharField(max_length=200)),
                ('state', models.CharField(choices=[('queued', 'Queued'), ('running', 'Running'), ('done', 'Done'), ('failed', 'Failed')], default='queued', max_length=7)),
                ('attempt', models.PositiveSmallIntegerField(default=0)),
                ('lease_until', models.DateTimeField(null=True)),
                ('progress', models.FloatField(default=0)),
                ('step', models.CharField(blank=True, max_length=200)),
                ('result', models.JSONField(default=dict)),
                ('error', models.TextField(blank=True)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('started_at', models.DateTimeField(null=True)),
                ('finished_at', models.DateTimeField(null=True)),
                ('author', models.ForeignKey(null=True, on_delete=django.db.models.deletion.PROTECT, related_name='+', to=settings.AUTH_USER_MODEL)),
                ('patient', models.ForeignKey(null=True, on_delete=django.db.models.deletion.CASCADE, related_name='+', to='clinic.patient')),
            ],
        ),
        migrations.CreateModel(
            name='AuditedPatient',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('entry', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='patients', to='clinic.auditentry')),
                ('patient', models.ForeignKey(db_constraint=False, on_delete=django.db.models.deletion.DO_NOTHING, related_name='+', to='clinic.patient')),
            ],
        ),
        migrations.CreateModel(
            name='Prediction',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('family', models.CharField(max_length=20)),
                ('at', models.DateTimeField()),
                ('made_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('is_current', models.BooleanField(default=True)),
                ('value', models.FloatField(null=True)),
                ('baseline', models.FloatField(null=True)),
                ('refusal', models.TextField(blank=True)),
                ('quantities', models.JSONField(default=list)),
                ('inputs', models.JSONField(default=list)),
                ('reasons', models.JSONField(default=list)),
                ('details', models.JSONField(default=dict)),
                ('patient', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='predictions', to='clinic.patient')),
                ('version', models.ForeignKey(null=True, on_delete=django.db.models.deletion.PROTECT, related_name='predictions', to='clinic.modelversion')),
            ],
        ),
        migrations.CreateModel(
            name='Stale',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('topic', models.CharField(db_index=True, max_length=20)),
                ('patient', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='+', to='clinic.patient')),
            ],
        ),
        migrations.AddField(
            model_name='patient',
            name='unit',
            field=models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name='patients', to='clinic.unit'),
        ),
        migrations.AddField(
            model_name='user',
            name='units',
            field=models.ManyToManyField(related_name='users', to='clinic.unit'),
        ),
        migrations.CreateModel(
            name='Upload',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('created_at', models.DateTimeField(auto_now_add=True)),
                ('author', models.ForeignKey(null=True, on_delete=django.db.models.deletion.PROTECT, related_name='+', to=settings.AUTH_USER_MODEL)),
                ('unit', models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name='uploads', to='clinic.unit')),
            ],
        ),
        migrations.CreateModel(
            name='Session',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('started_at', models.DateTimeField(db_index=True)),
                ('ended_at', models.DateTimeField(null=True)),
                ('planned_minutes', models.FloatField(null=True)),
                ('pre_weight_kg', models.FloatField(null=True)),
                ('post_weight_kg', models.FloatField(null=True)),
                ('pre_sbp', models.FloatField(null=True)),
                ('pre_dbp', models.FloatField(null=True)),
                ('pre_pulse', models.FloatField(null=True)),
                ('post_sbp', models.FloatField(null=True)),
                ('post_dbp', models.FloatField(null=True)),
                ('post_pulse', models.FloatField(null=True)),
                ('body_temp_c', models.FloatField(null=True)),
                ('uf_goal_ml', models.FloatField(null=True)),
                ('uf_removed_ml', models.FloatField(null=True)),
                ('modality', models.CharField(blank=True, max_length=200)),
                ('dialyser', models.CharField(blank=True, max_length=200)),
                ('blood_flow', models.FloatField(null=True)),
                ('dialysate_flow', models.FloatField(null=True)),
                ('dialysate_temp', models.FloatField(null=True)),
                ('dialysate_sodium', models.FloatField(null=True)),
                ('author', models.ForeignKey(db_index=False, null=True, on_delete=django.db.models.deletion.PROTECT, related_name='+', to=settings.AUTH_USER_MODEL)),
                ('patient', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.PROTECT, to='clinic.patient')),
                ('upload', models.ForeignKey(null=True, on_delete=django.db.models.deletion.PROTECT, related_name='+', to='clinic.upload')),
            ],
            options={
                'default_related_name': 'sessions',
            },
        ),
        migrations.CreateModel(
            name='Reading',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('measured_at', models.DateTimeField()),
                ('sbp', models.FloatField(null=True)),
                ('dbp', models.FloatField(null=True)),
                ('map', models.FloatField(null=True)),
                ('pulse', models.FloatField(null=True)),
                ('arterial_pressure', models.FloatField(null=True)),
                ('venous_pressure', models.FloatField(null=True)),
                ('tmp', models.FloatField(null=True)),
                ('blood_flow', models.FloatField(null=True)),
                ('dialysate_flow', models.FloatField(null=True)),
                ('uf_rate', models.FloatField(null=True)),
                ('uf_volume', models.FloatField(null=True)),
                ('dialysate_temp', models.FloatField(null=True)),
                ('dialysate_sodium', models.FloatField(null=True)),
                ('conductivity', models.FloatField(null=True)),
                ('author', models.ForeignKey(db_index=False, null=True, on_delete=django.db.models.deletion.PROTECT, related_name='+', to=settings.AUTH_USER_MODEL)),
                ('patient', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.PROTECT, to='clinic.patient')),
                ('upload', models.ForeignKey(null=True, on_delete=django.db.models.deletion.PROTECT, related_name='+', to='clinic.upload')),
            ],
            options={
                'default_related_name': 'readings',
            },
        ),
        migrations.AddField(
            model_name='patient',
            name='upload',
            field=models.ForeignKey(null=True, on_delete=django.db.models.deletion.PROTECT, related_name='+', to='clinic.upload'),
        ),
        migrations.CreateModel(
            name='Outcome',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('date', models.DateField()),
                ('outcome', models.CharField(max_length=20)),
                ('author', models.ForeignKey(db_index=False, null=True, on_delete=django.db.models.deletion.PROTECT, related_name='+', to=settings.AUTH_USER_MODEL)),
                ('patient', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.PROTECT, to='clinic.patient')),
                ('upload', models.ForeignKey(null=True, on_delete=django.db.models.deletion.PROTECT, related_name='+', to='clinic.upload')),
            ],
            options={
                'default_related_name': 'outcomes',
            },
        ),
        migrations.CreateModel(
            name='LabResult',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('sampled_at', models.DateTimeField()),
                ('test', models.CharField(max_length=40)),
                ('timing', models.CharField(blank=True, max_length=4)),
                ('value', models.FloatField(null=True)),
                ('qualifier', models.CharField(blank=True, max_length=2)),
                ('original_text', models.CharField(blank=True, max_length=200)),
                ('original_unit', models.CharField(blank=True, max_length=40)),
                ('author', models.ForeignKey(db_index=False, null=True, on_delete=django.db.models.deletion.PROTECT, related_name='+', to=settings.AUTH_USER_MODEL)),
                ('patient', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.PROTECT, to='clinic.patient')),
                ('upload', models.ForeignKey(null=True, on_delete=django.db.models.deletion.PROTECT, related_name='+', to='clinic.upload')),
            ],
            options={
                'default_related_name': 'labs',
            },
        ),
        migrations.CreateModel(
            name='DryWeight',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('set_on', models.DateField()),
                ('dry_weight_kg', models.FloatField()),
                ('reason', models.CharField(blank=True, max_length=1000)),
                ('author', models.ForeignKey(db_index=False, null=True, on_delete=django.db.models.deletion.PROTECT, related_name='+', to=settings.AUTH_USER_MODEL)),
                ('patient', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.PROTECT, to='clinic.patient')),
                ('prediction', models.ForeignKey(null=True, on_delete=django.db.models.deletion.PROTECT, related_name='+', to='clinic.prediction')),
                ('upload', models.ForeignKey(null=True, on_delete=django.db.models.deletion.PROTECT, related_name='+', to='clinic.upload')),
            ],
            options={
                'default_related_name': 'dry_weights',
            },
        ),
        migrations.CreateModel(
            name='BcmMeasurement',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('measured_at', models.DateTimeField()),
                ('oh_l', models.FloatField()),
                ('weight_kg', models.FloatField(null=True)),
                ('height_cm', models.FloatField(null=True)),
                ('sbp', models.FloatField(null=True)),
                ('dbp', models.FloatField(null=True)),
                ('tbw_l', models.FloatField(null=True)),
                ('ecw_l', models.FloatField(null=True)),
                ('icw_l', models.FloatField(null=True)),
                ('lti', models.FloatField(null=True)),
                ('fti', models.FloatField(null=True)),
                ('ltm_kg', models.FloatField(null=True)),
                ('atm_kg', models.FloatField(null=True)),
                ('fat_kg', models.FloatField(null=True)),
                ('cell_mass_kg', models.FloatField(null=True)),
                ('v_urea_l', models.FloatField(null=True)),
                ('re_ohm', models.FloatField(null=True)),
                ('ri_ohm', models.FloatField(null=True)),
                ('quality', models.FloatField(null=True)),
                ('spectrum', models.JSONField(null=True)),
                ('review', models.CharField(choices=[('sound', 'Sound'), ('flagged', 'Flagged'), ('accepted', 'Accepted'), ('rejected', 'Rejected')], default='sound', max_length=8)),
                ('author', models.ForeignKey(db_index=False, null=True, on_delete=django.db.models.deletion.PROTECT, related_name='+', to=settings.AUTH_USER_MODEL)),
                ('patient', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.PROTECT, to='clinic.patient')),
                ('upload', models.ForeignKey(null=True, on_delete=django.db.models.deletion.PROTECT, related_name='+', to='clinic.upload')),
            ],
            options={
                'default_related_name': 'bcm',
            },
        ),
        migrations.CreateModel(
            name='MonthlyScore',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('month', models.DateField()),
                ('count', models.PositiveIntegerField()),
                ('rmse', models.FloatField()),
                ('baseline_rmse', models.FloatField()),
                ('behind_baseline', models.BooleanField()),
                ('version', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='monthly_scores', to='clinic.modelversion')),
            ],
            options={
                'ordering': ['month'],
                'constraints': [models.UniqueConstraint(fields=('version', 'month'), name='one_score_a_month')],
            },
        ),
        migrations.AddIndex(
            model_name='modelversion',
            index=models.Index(fields=['family', 'status'], name='clinic_mode_family_3b1d81_idx'),
        ),
        migrations.AddConstraint(
            model_name='modelversion',
            constraint=models.UniqueConstraint(condition=models.Q(('patient', None), ('status', 'approved')), fields=('family',), name='one_approved_a_family'),
        ),
        migrations.AddConstraint(
            model_name='modelversion',
            constraint=models.UniqueConstraint(condition=models.Q(('status', 'approved')), fields=('family', 'patient'), name='one_approved_a_patient'),
        ),
        migrations.AddIndex(
            model_name='job',
            index=models.Index(fields=['state', 'lane'], name='clinic_job_state_41e6c2_idx'),
        ),
        migrations.AddIndex(
            model_name='job',
            index=models.Index(fields=['kind', 'state'], name='clinic_job_kind_042ea2_idx'),
        ),
        migrations.AddConstraint(
            model_name='job',
            constraint=models.UniqueConstraint(condition=models.Q(('state', 'queued')), fields=('key',), name='one_waiting_job_a_key'),
        ),
        migrations.AddConstraint(
            model_name='job',
            constraint=models.UniqueConstraint(condition=models.Q(('state', 'running')), fields=('key',), name='one_running_job_a_key'),
        ),
        migrations.AddIndex(
            model_name='prediction',
            index=models.Index(fields=['patient', 'family', 'at'], name='clinic_pred_patient_d4879b_idx'),
        ),
        migrations.AddConstraint(
            model_name='prediction',
            constraint=models.UniqueConstraint(condition=models.Q(('is_current', True)), fields=('patient', 'family'), name='one_current_prediction'),
        ),
        migrations.AddConstraint(
            model_name='session',
            constraint=models.UniqueConstraint(fields=('patient', 'started_at'), name='one_session_a_time'),
        ),
        migrations.AddConstraint(
            model_name='reading',
            constraint=models.UniqueConstraint(fields=('patient', 'measured_at'), name='one_reading_a_time'),
        ),
        migrations.AddIndex(
            model_name='patient',
            index=models.Index(fields=['unit', 'family_name', 'given_name', 'identifier'], name='clinic_pati_unit_id_9ab47a_idx'),
        ),
        migrations.AddConstraint(
            model_name='outcome',
            constraint=models.UniqueConstraint(fields=('patient', 'date', 'outcome'), name='one_outcome_a_day'),
        ),
        migrations.AddConstraint(
            model_name='labresult',
            constraint=models.UniqueConstraint(fields=('patient', 'test', 'sampled_at', 'timing'), name='one_result_a_sample'),
        ),
        migrations.AddConstraint(
            model_name='dryweight',
            constraint=models.UniqueConstraint(fields=('patient', 'set_on'), name='one_dry_weight_a_day'),
        ),
        migrations.AddConstraint(
            model_name='bcmmeasurement',
            constraint=models.UniqueConstraint(fields=('patient', 'measured_at'), name='one_bcm_a_time'),
        ),
    ]
