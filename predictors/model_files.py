"""Save and load a trained model from a notebook, in the application's own file format."""

from pathlib import Path

from predictors import storage
from predictors.catalogue import FAMILIES
from predictors.evaluation import Trained
from predictors.family import Model


def save_model(family: str, trained: Trained, path: str | Path) -> None:
    """Write the model to a file, with a few examples' inputs that `load_model` checks its answers on."""
    features = trained.examples.drop(FAMILIES[family].load().OUTCOME)
    Path(path).write_bytes(storage.dumps(trained.model, features))


def load_model(family: str, path: str | Path) -> Model:
    """Read a model of the named family.

    Raises DamagedModel where it is unreadable, its answers have changed, or it lacks what today's guards need.
    """
    # Importing the family registers the classes that its files name.
    FAMILIES[family].load()
    model = storage.loads(Path(path).read_bytes())

    if because := storage.why_unsafe(model):
        raise storage.DamagedModel(because)
    return model
