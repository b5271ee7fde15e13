"""A module for each kind of record, which offers a `clinic.records.kind.RecordKind` as `KIND`."""
