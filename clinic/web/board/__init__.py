"""The live board, its alerts, and the replay of a session."""
