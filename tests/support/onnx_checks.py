"""Writes small ONNX files from their textual form, and compares mscc's results with ONNX Runtime's."""

import numpy as np
import onnx
import onnx.parser
import onnxruntime

import mscc as ms
import mscc.onnx


def model_of(text, opset=21, **initializers):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : {opset}, "local" : 1]> {text}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in initializers.items())
    return model


def saved(folder, text, opset=21, **initializers):
    onnx.save(model_of(text, opset, **initializers), folder / "model.onnx")
    return folder / "model.onnx"


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def on_onnx_runtime(path, *inputs):
    session = onnxruntime.InferenceSession(path)
    return session.run(None, {each.name: x for each, x in zip(session.get_inputs(), inputs, strict=True)})


def with_open_sizes(path, compiler):
    net = mscc.onnx.load(path)
    return compiler(net.as_function(), input_signature=net.input_types)


def assert_as_onnx_runtime(function, path, *inputs):
    results = function(*map(ms.Tensor, inputs))
    results = results if isinstance(results, tuple) else [results]
    for got, expected in zip(results, on_onnx_runtime(path, *inputs), strict=True):
        np.testing.assert_allclose(got.asnumpy(), expected, rtol=1e-5, atol=1e-5, strict=True)
