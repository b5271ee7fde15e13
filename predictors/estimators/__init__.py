"""Regressors, classifiers and Cox regression. Each works in scikit-learn's pipelines and searches."""
