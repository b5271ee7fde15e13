"""Makes a backup while the site goes on serving."""

import os
import tempfile
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from django.apps import apps
from django.conf import settings
from django.contrib.sessions.models import Session as SignIn
from django.core.files.storage import default_storage
from django.db import connection
from django.db.migrations.loader import MigrationLoader
from django.db.models import FileField
from django.utils import timezone

from clinic.accounts import audit
from clinic.accounts.actors import SYSTEM
from clinic.backups import archive, tables
from clinic.backups.archive import Manifest
from clinic.models import Backup, ModelVersion, Worker
from clinic.refusal import Refusal

# They belong to the running installation. With them a stolen backup would hold live sign-ins.
LEFT_OUT = (SignIn, Worker)


def make(path: Path) -> Backup:
    """Write a backup. The file appears under its name only once it is whole, on disk and read back."""
    began = timezone.now()
    manifest = Manifest(began.isoformat(), settings.SIMULATED, _migrations())

    try:
        if path.exists():
            raise Refusal(f"{path} already exists, and a backup never replaces a file. Choose a new name.")
        with tempfile.TemporaryDirectory(prefix=".partial-backup-", dir=path.parent) as folder:
            partial = Path(folder, path.name)
            faulty_files = _write(partial, manifest)
            archive.verify(partial)
            partial.replace(path)
    except OSError as error:
        raise Refusal(f"{path} cannot be made: {error.strerror} ({error.filename or path}).") from None

    audit.record(SYSTEM, audit.Action.EXPORT, "Backup of everything")
    return Backup.objects.create(
        made_at=began,
        size=path.stat().st_size,
        rows=manifest.rows,
        files=len(manifest.files),
        faulty_files=faulty_files,
    )


def _write(path: Path, manifest: Manifest) -> list[str]:
    """Write the archive through to the disk, filling in the manifest. Returns the faulty files' names."""
    path.touch(mode=0o600)
    with path.open("wb") as file:
        with ZipFile(file, "w", ZIP_DEFLATED, compresslevel=1) as zipped:
            stored_files = _add_tables(zipped, manifest)
            faulty_files = _add_files(zipped, manifest, stored_files)
            archive.seal(zipped, manifest)

        file.flush()
        os.fsync(file.fileno())
    return faulty_files


def _migrations() -> list[list[str]]:
    loader = MigrationLoader(connection)
    if set(loader.applied_migrations) - set(loader.disk_migrations):
        raise Refusal("A newer release of Euvolem has upgraded this database. Make the backup with that one.")
    return sorted(map(list, loader.applied_migrations))


def _add_tables(zipped: ZipFile, manifest: Manifest) -> dict[str, str | None]:
    """Returns the stored files that the rows name, each with the hash it should have, where one is kept."""
    named: dict[str, str | None] = {}
    with tables.snapshot():
        for model in apps.get_models(include_auto_created=True):
            if model in LEFT_OUT or model._meta.proxy:
                continue

            table = tables.describe(model)
            manifest.tables.append(table)
            manifest.sha256[table.member] = archive.add(zipped, table.member, tables.dump(table))

            for field in model._meta.local_concrete_fields:
                if isinstance(field, FileField):
                    named |= dict.fromkeys(model._base_manager.values_list(field.name, flat=True))

        named |= dict(ModelVersion.objects.values_list("file", "sha256"))
    return {name: expected for name, expected in named.items() if name}


def _add_files(zipped: ZipFile, manifest: Manifest, named: dict[str, str | None]) -> list[str]:
    """Returns those that are missing or damaged. One lost file must not cost the backup of everything else."""
    faulty = []
    for name, expected in named.items():
        try:
            file = default_storage.open(name)
        except FileNotFoundError:
            faulty.append(name)
            continue

        with file:
            member = archive.file_member(name)
            manifest.files.append(name)
            manifest.sha256[member] = archive.add(zipped, member, file.chunks())
        if expected not in (None, manifest.sha256[member]):
            faulty.append(name)
    return faulty
