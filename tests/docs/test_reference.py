"""Every public name, setting and method has the docstring that the API reference is made from."""

import inspect
import re

import pytest

import itl_dist
from itl_dist import reports

ESTIMATORS = [getattr(itl_dist, name) for name in itl_dist.__all__ if name.startswith("Infinite")]


def parameters_in(docstring):
    """The names in a numpydoc section of parameters."""
    section = inspect.cleandoc(docstring).partition("Parameters\n----------\n")[2]
    return {
        name for names in re.findall(r"^(\w[\w, ]*) :", section, re.M) for name in names.split(", ")
    }


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_every_setting_is_documented(estimator):
    shared = next(base for base in estimator.__mro__ if base.__name__ == "Settings")
    documented = parameters_in(shared.__doc__) | parameters_in(estimator.__doc__)
    assert documented == set(estimator().get_params())


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_choices_start_with_the_default(estimator):
    """The reference shows the first of a setting's choices as its default."""
    text = "".join(base.__doc__ or "" for base in estimator.__mro__)
    first_choices = dict(re.findall(r'(\w+) : \{"([\w-]+)"', text))
    assert first_choices
    assert first_choices == {name: getattr(estimator(), name) for name in first_choices}


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_every_method_is_documented(estimator):
    bases = [base for base in estimator.__mro__ if base.__module__.startswith("itl_dist")]
    members = [
        getattr(base, name)
        for base in bases
        for name in vars(base)
        if not name.startswith(("_", "set_"))
    ]
    methods = [it for it in members if inspect.isfunction(it) or isinstance(it, property)]
    assert estimator.fit in methods
    assert [method for method in methods if not method.__doc__] == []


@pytest.mark.parametrize("module", [itl_dist, reports])
def test_every_public_name_is_documented(module):
    assert [name for name in module.__all__ if not getattr(module, name).__doc__] == []
