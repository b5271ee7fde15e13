"""One package for each kind of model. None imports another.

Each has the names of `predictors.family.Family`, and files named by their role:

- `inputs`: what a model may read.
- `training`: the examples, how they are held out, and the loss.
- `models`: the methods that compete.
- `assessment`: the report.
- `estimates`: one patient's answer, or why there is none.
"""
