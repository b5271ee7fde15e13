"""The monthly quality pack: its page, the patients behind each figure, and its spreadsheet."""
