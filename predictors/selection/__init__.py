"""Feature selection. The optimisers take a fitness callable and know nothing of the model."""
