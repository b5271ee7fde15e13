"""What the mortality model and its pages share. Nothing here loads SciPy or scikit-learn."""
