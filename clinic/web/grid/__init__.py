"""The shift grid: a row for each chair, for weighing in, each round and closing."""
