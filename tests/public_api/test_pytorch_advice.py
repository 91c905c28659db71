"""Whoever brings a PyTorch module or file is told the line that exports it."""

import io
import pickle
import types

import pytest

import mscc as ms
from mscc.aot.entries import find_requests, parse_entries
from mscc.functional.subprograms import Interpreted

ADVICE = r'torch\.onnx\.export\(model, \(example,\), "model\.onnx"\).*mscc\.onnx\.load'


class Module:
    __module__ = "torch.nn.modules.module"

    def __call__(self, x):
        return self.forward(x)


class Net(Module):
    def forward(self, x):
        return x


def test_jit_refuses_a_module_and_its_method():
    for thing in (Net(), Net().forward):
        with pytest.raises(TypeError, match=ADVICE):
            ms.jit(thing)


def test_a_strict_function_cannot_call_one():
    net = Net()
    ms.set_context(jit_syntax_level=ms.STRICT)
    for function in (lambda x: net(x) + 1, lambda x: net.forward(x) + 1):
        with pytest.raises(NotImplementedError, match=ADVICE):
            Interpreted(function)(ms.Tensor(1.0))


@pytest.mark.parametrize("entries", [[], ["net(f32[2])"], ["net.forward(f32[2])"]])
def test_an_entry_cannot_be_one(entries):
    module = types.ModuleType("model")
    module.net = Net()
    with pytest.raises(TypeError, match=ADVICE):
        find_requests(module, parse_entries(entries))


@pytest.mark.parametrize("start", [b"PK\x03\x04", pickle.dumps(0x1950A86A20F9469CFC6C, protocol=2)])
def test_a_file_of_either_format_is_no_checkpoint(start):
    with pytest.raises(ValueError, match=ADVICE):
        ms.load_checkpoint(io.BytesIO(start + bytes(40)))
