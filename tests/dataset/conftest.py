"""Each test starts without a seed and with the default settings, whatever ran before it."""

import pytest

from mscc.dataset import config
from mscc.ops.random.generators import source


@pytest.fixture(autouse=True)
def default_settings(monkeypatch):
    monkeypatch.setattr(source, "data_seed", None)
    monkeypatch.setattr(config, "_settings", dict(config._settings))
