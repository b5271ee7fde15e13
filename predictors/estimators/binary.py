"""What the classifiers share: two classes, with probabilities and labels that follow from the log-odds."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets

from predictors.numerics.arrays import Floats, Mask


class BinaryClassifier(ClassifierMixin, BaseEstimator, ABC):
    """A classifier of two classes. The event is the one that sorts last, such as True or 1."""

    classes_: NDArray

    @abstractmethod
    def decision_function(self, X: ArrayLike) -> Floats:
        """The log-odds of the event, of shape (n_samples,)."""

    def predict_proba(self, X: ArrayLike) -> Floats:
        """The probability of each of `classes_`, of shape (n_samples, 2)."""
        risk = expit(self.decision_function(X))
        return np.stack([1 - risk, risk], axis=-1)

    def predict(self, X: ArrayLike) -> NDArray:
        """The more likely class, of shape (n_samples,)."""
        likely = self.decision_function(X) > 0
        return self.classes_[likely.astype(int)]

    def _learn_classes(self, labels: NDArray) -> Mask:
        """Set `classes_`, and return which rows have the event."""
        check_classification_targets(labels)

        classes = np.unique(labels)
        if len(classes) > 2:
            raise ValueError(f"Only binary classification is supported, and y has {len(classes)} classes.")
        if len(classes) < 2:
            raise ValueError("Training needs rows both with and without the event, and y has only one class.")

        self.classes_ = classes
        return labels == classes[1]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
