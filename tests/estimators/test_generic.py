"""The estimator that a task gets without a class of its own."""

import numpy as np
import pytest
from sklearn.base import clone, is_regressor

from itl_dist import InfiniteSVR, ItlError
from itl_dist.estimators import ESTIMATORS
from itl_dist.estimators.generic import estimator_for
from itl_dist.model.tasks import TASKS


@pytest.mark.parametrize("name", TASKS)
def test_a_task_lists_the_arguments_of_its_estimator(name):
    assert estimator_for(TASKS[name])().get_params() == ESTIMATORS[name]().get_params()


def test_a_generated_estimator_fits_as_the_written_one_does():
    X, y = np.split(np.random.default_rng(0).random((60, 3)), [2], axis=1)
    settings = {"kernel": "linear", "validation_fraction": 0, "max_level": 0.3}
    generated = clone(estimator_for(TASKS["svr"])(**settings)).fit(X, y[:, 0])
    assert is_regressor(generated)
    assert (generated.predict(X) == InfiniteSVR(**settings).fit(X, y[:, 0]).predict(X)).all()
    with pytest.raises(ItlError, match="max_level='wide'"):
        generated.set_params(max_level="wide").fit(X, y[:, 0])
