"""The wall display: a paired screen that shows one unit's chairs, with nobody signed in."""
