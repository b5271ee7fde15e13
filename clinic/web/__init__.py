"""The pages, a package for each screen. They read stored predictions and never load a model."""
