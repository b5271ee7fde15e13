"""The pages, a module for each screen. They read stored predictions and never load a model."""
