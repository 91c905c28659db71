import pytest

import mscc as ms
from mscc.functional.subprograms import Interpreted


@pytest.fixture(params=["eager", "interpreted", "compiled"])
def run(request):
    """Makes a function run eagerly, as IR in the NumPy interpreter, or as native code."""
    return {"eager": lambda function: function, "interpreted": Interpreted, "compiled": ms.jit}[request.param]
