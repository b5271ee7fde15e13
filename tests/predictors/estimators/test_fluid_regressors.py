import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import ElasticNet, LinearRegression
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

from predictors.estimators.hybrids import ElasticNetGBR, ElasticNetSVR
from predictors.estimators.multikernel import MultiKernelRidge, MultiKernelSVR
from predictors.estimators.scaled import RidgeRegressor
from predictors.estimators.slaprvfl import RVFL, SLapRVFL
from predictors.estimators.tuning import tune

random = np.random.default_rng(0)
X = random.normal(size=(200, 4)) * [1, 1, 50, 0.01]
y = 3 + 2 * X[:, 0] + 2 * np.abs(X[:, 1]) + random.normal(0, 0.2, 200)
FOLDS = list(KFold(4).split(X))

SEARCHES = [
    (ElasticNetGBR(n_estimators=30), {"alpha": [0.01, 0.5], "learning_rate": [0.02, 0.2]}),
    (ElasticNetSVR(), {"alpha": [0.01, 0.5], "l1_ratio": [0.1, 0.9], "C": [0.1, 10]}),
    (SLapRVFL(), {"lambda1": [0.01, 1], "lambda2": [0.1, 10], "n_hidden": [10, 60]}),
    (RVFL(), {"alpha": [0.1, 10]}),
    (MultiKernelRidge(), {"alpha": [0.01, 10]}),
    (MultiKernelSVR(), {"C": [0.1, 30]}),
]
searches = pytest.mark.parametrize(("estimator", "grid"), SEARCHES, ids=lambda value: type(value).__name__)


@searches
def test_shared_tuning_scores_each_setting_as_grid_search_does(estimator, grid):
    search = GridSearchCV(estimator, grid, cv=FOLDS, scoring="neg_mean_squared_error").fit(X, y)
    tuning = tune(estimator, grid, X, y, FOLDS)
    assert tuning.rmse == pytest.approx(np.sqrt(-search.cv_results_["mean_test_score"]), rel=0.01)


@searches
def test_each_learns_a_curve_that_a_line_misses(estimator, grid):
    best = tune(estimator, grid, X[:150], y[:150], KFold(3).split(X[:150]), keep=0.5).best
    model = clone(estimator).set_params(**best).fit(X[:150], y[:150])
    line = LinearRegression().fit(X[:150], y[:150])
    errors = [root_mean_squared_error(y[150:], each.predict(X[150:])) for each in (model, line)]
    assert errors[0] < 0.6 * errors[1]


def test_dropped_settings_have_no_score_and_the_best_survives():
    grid = {"alpha": [1e5, 1e4, 1e3, 300, 1]}
    tuning = tune(RidgeRegressor(), grid, X, y, FOLDS, keep=0.3)
    assert np.isnan(tuning.rmse).tolist() == [True, True, True, False, False]
    assert tuning.best == {"alpha": 1}


def test_en_svr_is_scikit_learns_net_plus_its_machine_on_the_residuals():
    Z = StandardScaler().fit_transform(X)
    net = ElasticNet(alpha=0.05, l1_ratio=0.3).fit(Z, y)
    machine = SVR(C=5, epsilon=0.1, gamma="auto").fit(Z, y - net.predict(Z))
    hybrid = ElasticNetSVR(alpha=0.05, l1_ratio=0.3, epsilon=0.1, C=5).fit(X, y)
    assert hybrid.predict(X) == pytest.approx(net.predict(Z) + machine.predict(Z), abs=0.01)


def test_a_tube_wider_than_every_residual_leaves_the_net_alone():
    hybrid = ElasticNetSVR(epsilon=100).fit(X, y)
    assert len(hybrid.support_vectors_) == 0
    assert np.isfinite(hybrid.predict(X)).all()


def test_the_lstm_learns_from_an_earlier_step():
    from predictors.estimators.lstm import LSTMRegressor

    assert LSTMRegressor(steps=2, updates=100).fit(X[:150], y[:150]).score(X[150:], y[150:]) > 0.9
