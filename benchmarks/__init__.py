"""Speed targets, each measured beside its reference. Run them with `./run bench`."""
