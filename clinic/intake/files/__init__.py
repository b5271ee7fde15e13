"""From the bytes of a file to checked records: sheet, mapping, reading, then `clinic.records`."""
