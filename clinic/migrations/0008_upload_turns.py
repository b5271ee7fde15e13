import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('clinic', '0007_follow_up_transplanted'),
    ]

    operations = [
        migrations.AddField(
            model_name='job',
            name='postponements',
            field=models.PositiveIntegerField(default=0),
        ),
        migrations.AddField(
            model_name='upload',
            name='is_half_done',
            field=models.BooleanField(db_index=True, default=False),
        ),
        migrations.AddField(
            model_name='upload',
            name='may_hold_strangers',
            field=models.BooleanField(default=True),
        ),
        migrations.AddField(
            model_name='upload',
            name='revision',
            field=models.PositiveBigIntegerField(db_index=True, default=0),
        ),
        migrations.AlterField(
            model_name='job',
            name='attempt',
            field=models.PositiveIntegerField(default=0),
        ),
        migrations.CreateModel(
            name='NamedPatient',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('identifier', models.CharField(db_index=True, max_length=64)),
                ('in_reach', models.BooleanField(default=True)),
                ('patient', models.ForeignKey(db_constraint=False, on_delete=django.db.models.deletion.DO_NOTHING, related_name='+', to='clinic.patient')),
                ('upload', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='named_patients', to='clinic.upload')),
            ],
            options={
                'constraints': [models.UniqueConstraint(fields=('upload', 'patient'), name='named_once_in_an_upload')],
            },
        ),
    ]
