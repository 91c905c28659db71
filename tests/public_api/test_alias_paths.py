"""Under the alias, each of MindSpore's paths gives mscc's own object, or a placeholder that raises when it is used."""

import abc
import copy
import importlib
import pickle
import sys

import numpy as np
import pytest
from support.command_line import output_of, run
from support.layer_checks import staged

import mscc
from mscc.compat import api_table
from mscc.names import Placeholder


@pytest.fixture(autouse=True)
def ms():
    mscc.compat.install()
    return importlib.import_module("mindspore")


def at(path):
    module, _, name = f"mindspore.{path}".rpartition(".")
    return getattr(importlib.import_module(module), name)


def test_every_module_imports_with_all_its_names():
    pending, count = ["mindspore"], 0
    while pending:
        module = pending.pop()
        pending += [f"{module}.{name}" for name in api_table.submodules(module)]
        if "auto_generate" not in module:  # It has a third of the names, and none of them is public.
            names = {}
            exec(f"from {module} import *", names)
            assert names.keys() >= set(api_table.exported_names(module))
            count += len(names)
    assert count > 5000


@pytest.mark.parametrize(
    ("path", "own"),
    [
        ("nn.layer.rnn_cells.LSTMCell", "nn.LSTMCell"),
        ("nn.layer.basic.Dropout", "nn.Dropout"),
        ("ops.operations.nn_ops.Dropout", "ops.Dropout"),
        ("mint.nn.layer.conv.Conv2d", "mint.nn.Conv2d"),
        ("ops.auto_generate.gen_ops_prim.Concat", "ops.Concat"),
        ("ops.function.math_func.mean", "ops.mean"),
        ("ops.functional_overload.add", "mint.add"),
        ("numpy.math_ops.mean", "numpy.mean"),
        ("nn.optim.adam.Adam", "nn.Adam"),
        ("experimental.optim.adam.Adam", "experimental.optim.Adam"),
        ("train.callback._checkpoint.ModelCheckpoint", "train.ModelCheckpoint"),
        ("train.model.ParallelMode", "ParallelMode"),
        ("train.DynamicLossScaleManager", "amp.DynamicLossScaleManager"),
        ("nn.Accuracy", "train.Accuracy"),
        ("common.dtype.float32", "float32"),
        ("float_", "float32"),
        ("graph.api.jit", "jit"),
        ("ops.primitive._primexpr", "ops.constexpr"),
    ],
)
def test_a_path_leads_to_the_object_that_it_does_in_mindspore(path, own):
    assert at(path) is eval(f"mscc.{own}")


@pytest.mark.parametrize(
    "path",
    ["nn.probability.bijector.Exp", "nn.probability.distribution.Gamma", "onnx.export", "ops.all_gather", "load"],
)
def test_a_name_that_is_only_shared_leads_to_no_other_object(path):
    assert isinstance(at(path), Placeholder)


def test_importing_a_submodule_leaves_the_function_of_its_name(ms):
    assert at("common.tensor.Tensor") is mscc.Tensor and ms.common.tensor is mscc.tensor


def test_the_table_is_read_only_for_what_mscc_does_not_have_at_the_same_path():
    program = """import mscc.compat, sys; mscc.compat.install()
import mindspore.nn
from mindspore import Tensor, __version__, ops
assert mindspore.nn.Dense and ops.cat
print(mscc.compat.api_table._sections.cache_info().misses, "mscc.compat.placeholders" in sys.modules)"""
    assert output_of(run(sys.executable, "-c", program)) == "0 False\n"


def test_a_library_may_name_what_is_lacking(ms):
    from mindspore.mindrecord import FileWriter
    from mindspore.mindrecord.common.exceptions import ParamTypeError
    from mindspore.ops import CustomRegOp, DataType, DynamicGRUV2, custom_info_register
    from mindspore.profiler import ProfilerLevel

    class Writer(FileWriter, abc.ABC):
        def level(self, level: FileWriter | None = ProfilerLevel.Level1, dtype=ms.float8_e5m2):
            return level

    class Net(ms.nn.Cell):
        def __init__(self):
            super().__init__()
            self.unused, self.layer = DynamicGRUV2(gate_order="rzh").shard(((1,),)), ms.nn.DenseThor(2, 2)

        def construct(self, x):
            return x + 1

    @custom_info_register(CustomRegOp().input(0, "x").dtype_format(DataType.F32_Default).get_op_info())
    def described(x):
        return x

    @ms.shard
    def decorated(x):
        return x

    assert {FileWriter: 1}[at("mindrecord.filewriter.FileWriter")] and not isinstance(1, FileWriter)
    assert issubclass(ParamTypeError, Exception) and issubclass(DynamicGRUV2, ms.ops.Primitive)
    assert staged(copy.deepcopy(Net()).set_train())(ms.Tensor(1)) == 2
    for use in (Writer, lambda: described(1), lambda: decorated(1), lambda: ms.shard(np.sin)):
        with pytest.raises(NotImplementedError, match="mscc does not offer"):
            use()


@pytest.mark.parametrize(
    ("use", "message"),
    [
        ("ms.mindrecord.FileWriter('f')", "`mindspore.mindrecord.FileWriter`; .*GeneratorDataset"),
        ("ms.Profiler()", "`mindspore.profiler.Profiler`; .*mscc bench"),
        ("ms.ops.DynamicGRUV2()(1)", "`mindspore.ops.DynamicGRUV2`; use `nn.LSTM`, `nn.GRU`"),
        ("ms.ops.flash_attention_score(1)", "MultiheadAttention"),
        ("ms.nn.DenseThor(2, 2)(1)", "`mindspore.nn.DenseThor`"),
        ("ms.nn.DenseThor(2, 2).weight", "`mindspore.nn.DenseThor`"),
        ("ms.Tensor(1, ms.float8_e5m2)", "float8_e5m2`; use 16-bit floats"),
        ("ms.profiler.ProfilerLevel.Level1 + 1", "ProfilerLevel"),
    ],
)
def test_a_use_says_what_is_lacking_and_what_to_do(ms, use, message):
    with pytest.raises(NotImplementedError, match=message):
        eval(use)


def test_compiled_code_is_refused_at_the_users_line(ms):
    operator = ms.ops.DynamicGRUV2()

    def function(x):
        return ms.ops.flash_attention_score(x)

    def instance(x):
        return operator(x)

    def kind(x):
        return ms.mindrecord.FileWriter("f")

    for each in (function, instance, kind):
        with pytest.raises(NotImplementedError, match=f"(?s)mscc does not offer.*in .*{each.__name__}\n +return "):
            ms.jit(each)(ms.Tensor(1.0))


def test_a_registered_gradient_that_is_not_used_is_named(ms, caplog):
    from mindspore.ops._grad_experimental.grad_base import bprop_getters

    for operator in (ms.ops.DynamicGRUV2, ms.ops.Round, "Floor"):
        bprop_getters.register(operator)(lambda self: None)
    assert [message.split()[0] for message in caplog.messages] == ["`Round`", "`Floor`"]


def test_a_feature_test_takes_its_fallback(ms):
    def probe(x):
        by_default = getattr(ms.ops, "flash_attention_score", None) or ms.ops.neg
        return by_default(x) + hasattr(ms.ops, "DynamicGRUV2") + 10 * hasattr(ms.ops, "Concat")

    assert ms.ops.DynamicGRUV2 and probe(ms.Tensor(1)) == staged(probe)(ms.Tensor(1)) == 9
    # A registry that is filled by name gets everything.
    assert all(hasattr(ms.ops, name) for name in ("DynamicGRUV2", "flash_attention_score"))


def test_placeholders_survive_a_pickle(ms):
    things = ms.mindrecord.FileWriter, ms.ops.flash_attention_score, ms.float8_e5m2, ms.profiler.ProfilerLevel.Level1
    assert all(a is b for a, b in zip(things, pickle.loads(pickle.dumps(things)), strict=True))
    assert type(pickle.loads(pickle.dumps(ms.ops.DynamicGRUV2()))) is ms.ops.DynamicGRUV2


def test_nothing_lists_a_placeholder_as_offered(ms):
    assert ms.ops.DynamicGRUV2 and "DynamicGRUV2" not in {*dir(ms.ops), *dir(mscc.ops), *mscc.ops.__all__}
    assert "Concat" in dir(ms.ops.operations) and not dir(ms.mindrecord.filewriter).count("FileWriter")
    for statement in ("mscc.ops.DynamicGRUV2", "import mscc.mindrecord", "from mindspore.mindrecord import FileWritr"):
        with pytest.raises((AttributeError, ImportError)):
            exec(statement)


def test_the_checks_that_libraries_call(ms):
    from mindspore import _checkparam as checks
    from mindspore._checkparam import Validator

    assert Validator.check_positive_int(3, "n", "Net") == 3 and checks.twice(2) == (2, 2)
    assert checks.check_float_range(0.0, 0.0, 1.0, checks.INC_LEFT) == 0 and checks.check_int(2, 2, checks.GE) == 2
    checks.check_types_same_and_valid({"a": ms.int8, "b": ms.int8}, ms.dtype.number, "Net")
    for call, kind in [
        ("check_positive_int(0, 'n', 'Net')", ValueError),
        ("check_positive_int(True)", TypeError),
        ("check_non_negative_float(1)", TypeError),
        ("check_is_float(float('nan'))", ValueError),
        ("check_float_range(1.0, 0.0, 1.0, checks.INC_LEFT)", ValueError),
        ("check_value_type('n', 1.5, [int, str])", TypeError),
        ("check_string('c', ['a', 'b'])", ValueError),
        ("check('a', 1, 'b', 2, checks.EQ, 'Net', KeyError)", KeyError),
        ("check_type_name('x', ms.int8, [ms.float32], 'Net')", TypeError),
    ]:
        with pytest.raises(kind, match="must be"):
            eval(f"checks.{call}")


def test_the_private_names_that_libraries_call(ms):
    from mindspore._c_expression import MSContext
    from mindspore.common.initializer import _calculate_correct_fan, _calculate_gain
    from mindspore.ops import functional
    from mindspore.ops._primitive_cache import _get_cache_prim
    from mindspore.parallel._auto_parallel_context import auto_parallel_context

    class Doubled(ms.ops.PrimitiveWithInfer):
        @ms.ops.prim_attr_register
        def __init__(self, factor=2):
            self.init_prim_io_names(inputs=["n"], outputs=["result"])

        def infer_value(self, n):
            return n * self.factor

    @ms.log._LogActionOnce(logger=ms.log, key="uses")
    @ms.ops.add_flags(has_effect=True)
    def uses(x):
        joined = _get_cache_prim(ms.ops.Concat)(0)((x, functional.tensor_mul(x, x)))
        is_float = isinstance(x.dtype, ms.dtype.Float) and isinstance(functional.typeof((x,)), ms.dtype.Tuple)
        return joined * Doubled()(2) * is_float + ms.constexpr(len, get_instance=False)()("a")

    for function in (uses, staged(uses)):
        assert function(ms.Tensor([3.0])).tolist() == [13, 37]
    assert _calculate_correct_fan((4, 3, 2), "FAN_OUT") == 8 and _calculate_gain("leaky_relu", 1) == 1
    assert "910" not in MSContext.get_instance().get_ascend_soc_version()
    assert not auto_parallel_context().get_device_num_is_set() and auto_parallel_context().get_pipeline_stages() == 1
    assert ms.get_current_device() == ("CPU", 0) and ms.hal.device_count() == 1 and not ms.hal.is_available("Ascend")
    ms.device_context.ascend.op_precision.precision_mode("force_fp16")
    ms.runtime.synchronize()


def test_no_grad_is_refused_where_it_would_change_a_gradient(ms):
    @ms._no_grad()
    def square(x):
        return x * x

    assert square(ms.Tensor(3.0)) == 9
    with pytest.raises(NotImplementedError, match="stop_gradient"):
        ms.grad(square)(ms.Tensor(3.0))
