"""A fit whose settings are all given is the problem that release 8fe104e solved."""

import json
from pathlib import Path

import pytest

from tests.release.given_fits import outcome

RELEASED = json.loads(Path(__file__).with_name("given_fits.json").read_text())


@pytest.mark.filterwarnings("ignore:the fit stopped after 3 iterations")
@pytest.mark.parametrize("name", RELEASED)
def test_a_fit_with_all_settings_given_equals_the_releases(name):
    now, released = outcome(name), RELEASED[name]
    assert now["objective"] == pytest.approx(released["objective"], rel=1e-4)
    scale = max(released["distances"])
    assert now["distances"] == pytest.approx(released["distances"], abs=2e-3 * scale)
