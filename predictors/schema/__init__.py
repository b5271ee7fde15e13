"""Every clinical variable and kind of record, once."""
