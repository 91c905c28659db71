"""A name that mscc lacks says so, with the nearest that it has."""

import importlib.util
import pickle

import pytest

import mscc as ms
from mscc.names import PUBLIC_MODULES


@pytest.fixture(autouse=True)
def alias():
    ms.compat.install()


@pytest.mark.parametrize(
    ("statement", "kind", "hint"),
    [
        ("ms.value_and_gard", AttributeError, "mscc has no `value_and_gard`; the nearest names are value_and_grad"),
        ("ms.Dense", AttributeError, "see .*mscc.nn.Dense"),
        ("ms.ops.Softmux", AttributeError, "Softmax"),
        ("ms.nn.CONV2D", AttributeError, "the nearest names are Conv2d"),
        ("ms.numpy.concatenat", AttributeError, "concatenate"),
        ("ms.Tensor(1).reshap", AttributeError, "no attribute 'reshap'; the nearest names are reshape"),
        ("ms.Parameter(1).setdata", AttributeError, "'Parameter' object .* set_data"),
        ("ms.vmap(lambda x: x.reshap(1))(ms.Tensor([1]))", AttributeError, "the nearest names are reshape"),
        ("from mscc import Tenser", ImportError, "the nearest names are Tensor"),
        ("from mscc.nn import Dens", ImportError, "the nearest names are Dense"),
        ("import mscc.opz", ModuleNotFoundError, "the nearest names are ops"),
        ("import mscc.common.initialiser", ModuleNotFoundError, "the nearest names are initializer"),
        ("import mindspore; mindspore.nn.Dens", AttributeError, "mscc does not offer `mindspore.nn.Dens`.* Dense"),
        ("from mindspore import Tenser", ImportError, "the nearest names are Tensor"),
        ("from mindspore.ops.operations import Softmux", ImportError, "Softmax"),
        ("from mindspore.nn.optimm import Adam", ModuleNotFoundError, "'mindspore.nn.optimm'.* are optim"),
    ],
)
def test_a_missing_name_suggests_the_nearest(statement, kind, hint):
    with pytest.raises(kind, match=hint):
        exec(statement, {"ms": ms})


@pytest.mark.parametrize("path", PUBLIC_MODULES)
def test_every_public_module_explains_itself_under_both_its_names(path):
    module = importlib.import_module(path)
    name = max((each for each in getattr(module, "__all__", dir(module)) if each[0] != "_"), key=len)
    with pytest.raises(AttributeError, match=f"the nearest names are .*{name}"):
        getattr(module, f"{name}x")
    if path not in ("mscc.compat", "mscc.graphs", "mscc.onnx"):  # These are mscc's own.
        with pytest.raises(ImportError, match=f"the nearest names are .*{name}"):
            exec(f"from {path.replace('mscc', 'mindspore')} import {name}x")


def test_a_program_can_still_ask_whether_a_name_exists():
    assert not hasattr(ms, "nothing") and not hasattr(ms.Tensor(1), "nothing")
    assert importlib.util.find_spec("mscc.nothing") is None
    assert importlib.util.find_spec("mindspore.nothing") is None


def test_the_error_can_be_sent_to_another_process():
    with pytest.raises(AttributeError) as caught:
        ms.ops.softmux  # noqa: B018
    assert "softmax" in str(pickle.loads(pickle.dumps(caught.value)))


def test_a_property_that_fails_keeps_its_own_error():
    class Odd(ms.Tensor):
        @property
        def odd(self):
            raise AttributeError("its own words")

    with pytest.raises(AttributeError, match="its own words"):
        Odd(1).odd  # noqa: B018
