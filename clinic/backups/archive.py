"""The backup file: a ZIP of `tables/NAME.jsonl`, `files/NAME`, and a manifest with the hash of each."""

import hashlib
import json
import zlib
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from clinic.refusal import Refusal

FORMAT = 1
MANIFEST = "manifest.json"
READ_BYTES = 2**18


@dataclass
class Table:
    name: str
    columns: list[str]
    rows: int
    # The highest primary key ever given out. The audit log names removed patients by it, so none may come again.
    last_key: int | None

    @property
    def member(self) -> str:
        return f"tables/{self.name}.jsonl"


@dataclass
class Manifest:
    made_at: str
    simulated: bool
    # Each is an app and a migration's name. Together they say what the tables looked like.
    migrations: list[list[str]]
    tables: list[Table] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    sha256: dict[str, str] = field(default_factory=dict)
    format: int = FORMAT

    @property
    def rows(self) -> int:
        return sum(table.rows for table in self.tables)

    @property
    def members(self) -> list[str]:
        return [*(table.member for table in self.tables), *map(file_member, self.files)]


def file_member(name: str) -> str:
    return f"files/{name}"


def add(archive: ZipFile, member: str, pieces: Iterable[bytes]) -> str:
    """Write one member, and return its hash."""
    digest = hashlib.sha256()
    with archive.open(member, "w", force_zip64=True) as stream:
        for piece in pieces:
            digest.update(piece)
            stream.write(piece)
    return digest.hexdigest()


def seal(archive: ZipFile, manifest: Manifest) -> None:
    archive.writestr(MANIFEST, json.dumps(asdict(manifest), indent=1))


def verify(path: Path) -> Manifest:
    """Read the whole backup against its hashes."""
    try:
        with ZipFile(path) as archive:
            manifest = _read_manifest(archive, path)
            for member in manifest.members:
                if _sha256(archive, member) != manifest.sha256[member]:
                    raise Refusal(f"{path} has been altered: {member} does not match its hash.")
            return manifest
    except OSError as error:
        raise Refusal(f"{path} cannot be read: {error.strerror}.") from None
    except (BadZipFile, zlib.error, EOFError, KeyError, RuntimeError, TypeError, ValueError):
        raise Refusal(f"{path} has been cut short or altered, or is not a Euvolem backup.") from None


def _read_manifest(archive: ZipFile, path: Path) -> Manifest:
    fields = json.loads(archive.read(MANIFEST))
    if fields["format"] > FORMAT:
        raise Refusal(f"{path} was made by a newer release of Euvolem. Upgrade, and then restore it.")

    fields["tables"] = [Table(**table) for table in fields["tables"]]
    return Manifest(**fields)


def _sha256(archive: ZipFile, member: str) -> str:
    digest = hashlib.sha256()
    with archive.open(member) as stream:
        while piece := stream.read(READ_BYTES):
            digest.update(piece)
    return digest.hexdigest()
