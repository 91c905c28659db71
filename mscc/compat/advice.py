"""What to use in place of each family of things that mscc lacks."""

from __future__ import annotations

import re

from mscc.compat.api_table import Definition

# The first pattern that is found in the defining module and name, without the leading "mindspore", applies.
_BY_FAMILY = {
    r"mindrecord|\.(Mind|TFRecord|OBSMind)Dataset$": (
        "keep the data in plain files or NumPy arrays, and read them with `dataset.GeneratorDataset`"
    ),
    r"^\.dataset\.dataloader": "use `dataset.GeneratorDataset`, and its `batch`",
    r"^\.dataset\.engine\.datasets_": "read the files in Python, and give that to `dataset.GeneratorDataset`",
    r"^\.dataset\.(vision|audio|text|transforms)": "give `map` a Python function over NumPy arrays that does the same",
    r"^\.dataset": "`map`, `batch` and `GeneratorDataset` take any Python function; do it in one of those",
    r"[pP]rofiler|[fF]lops": "time the program with `mscc bench`, which gives the time of each line",
    r"[sS]ummary": "write the values from a `Callback`, with TensorBoard's own writer or to a file",
    r"[dD]ump|sdc_detect|stress_detect": "`print` the tensors, which works in compiled code too",
    r"[mM]indir|GraphCell|\.serialization\.(load|export\w*)$|^\.onnx|obfusc": (
        "ship a model with `mscc compile`, and read one from ONNX with `mscc.onnx.load`"
    ),
    r"FloatStatus": "test the gradients with `amp.all_finite`",
    r"\.((ms_)?kernel|PyFunc|PyExecute|_Function)$|custom_|op_info_register|vm_impl|bprop": (
        "write the operator as a Python function, which `jit` compiles, and give it a gradient with `ops.custom_vjp`"
    ),
    r"_ps_context|\.(Push|Pull)$": "there is no parameter server; use data parallelism, with `communication.init`",
    r"^\.(communication|mint\.distributed)|comm_(ops|func)": (
        "use `communication.init` and `ops.AllReduce`, `AllGather`, `ReduceScatter` or `Broadcast` over all the ranks"
    ),
    r"^\.parallel|[pP]ipeline|MicroBatch|Virtual|[sS]hard|[aA]da[sS]um": (
        "a model is not split among devices; use `ParallelMode.DATA_PARALLEL` and `nn.DistributedGradReducer`"
    ),
    r"^\.(hal|runtime)\..*memory": "`mscc inspect --stage memory` shows the memory that a compiled function needs",
    r"^\.(hal|runtime|device_context)": "mscc schedules its own work and each call waits for it, so leave this out",
    r"^\.rewrite": "change a network by assigning to the attributes of its Cells",
    r"probability": "draw with `ops.normal`, `ops.uniform`, `ops.gamma` or their kin, and write the density with `ops`",
    r"[tT]hor|^\.(nn|mint|experimental)\.optim|\.(Fused|Sparse)?Apply[A-Z](?!otary)|\.Fused[A-Z]": (
        "use one of the optimizers in `nn` or `experimental.optim`, or subclass `nn.Optimizer`"
    ),
    r"^\.boost": "use `amp` for mixed precision, and write the training step with `value_and_grad`",
    r"^\.train\.metrics": "subclass `train.Metric`",
    r"^\.train\.callback": "subclass `train.Callback`",
    r"data_sink|dataset_helper|GetNext": "iterate over the dataset, and pass each batch to a compiled step",
    r"^\.train\.serialization": "use `save_checkpoint` and `load_checkpoint`",
    r"[aA]ttention": "use `nn.MultiheadAttention`, or write it with `ops.matmul` and `ops.softmax`, which `jit` fuses",
    r"\.\w*(LSTM|GRU|RNN)(V2|Cell)?$": "use `nn.LSTM`, `nn.GRU` or `nn.RNN`",
    r"[sS]parse|\.(csr|coo)_|[rR]ow_?[tT]ensor|Map(Parameter|Tensor)": "use a dense tensor",
    r"\.(\w*float8\w*|qint\w+)$|[qQ]uant(?!ile)": "use 16-bit floats, or narrow weights with `mscc compile --quantize`",
    r"_grad_ops|Grad(V2|Ext)?$|_grad(_op|_ext)?$": "take the gradient of the forward operator with `grad` or `vjp`",
    r"\.(jet|derivative)$": "nest `jvp` or `grad`",
    r"^\.scipy": "call SciPy on `x.asnumpy()`; under `jit` that becomes a callback",
    r"^\.numpy": "call NumPy's own function, which `jit` compiles or leaves to a callback",
    r"^\.ops\.auto_generate.*(_op|_ext|Ext|_impl)$": "call the function of `ops` or `mint` that it implements",
}
_BY_KIND = {
    "cell": "write it as a subclass of `nn.Cell`",
    "operator": "write it with other operators, or compute it with NumPy, which `jit` can call back",
    "other": "it belongs to MindSpore's own engine, so leave it out; the API reference lists what mscc has",
}


def advice_for(definition: Definition, path: str) -> str:
    """Returns a clause that tells what to do instead. `path` is the object's usual name."""
    where = f"{definition.module}.{definition.name}".removeprefix("mindspore")
    for pattern, advice in _BY_FAMILY.items():
        if re.search(pattern, where):
            return advice
    is_operator = path.startswith(("mindspore.ops.", "mindspore.mint."))
    return _BY_KIND["cell" if definition.kind == "cell" else "operator" if is_operator else "other"]
