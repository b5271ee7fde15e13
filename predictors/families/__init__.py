"""One package for each kind of model. None imports another."""
