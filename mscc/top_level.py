"""What `mscc` itself offers, apart from its submodules. It is imported at the first use of any of these names."""

from mscc.checkpoints import load_checkpoint, load_checkpoint_async, load_param_into_net, save_checkpoint
from mscc.common import initializer as initializer  # It lets `Parameter.clone` take an initializer.
from mscc.common.lazy_inline import lazy_inline
from mscc.dtype import dtype_to_nptype, dtype_to_pytype, get_py_obj_dtype, pytype_to_dtype
from mscc.frontend.arguments import Symbol, mutable
from mscc.frontend.context import (
    COMPATIBLE,
    GRAPH_MODE,
    LAX,
    PYNATIVE_MODE,
    STRICT,
    get_context,
    set_context,
    set_device,
)
from mscc.frontend.functional.grad import get_grad, grad, value_and_grad
from mscc.frontend.functional.gradient_tape import GradientTape
from mscc.frontend.functional.jacobians import jacfwd, jacrev, jvp, vjp
from mscc.frontend.functional.recompute import recompute
from mscc.frontend.functional.vmap import vmap
from mscc.frontend.jit import CallbackWarning, RecompileWarning, enable_dynamic, jit, jit_class
from mscc.frontend.parameter import Parameter, ParameterTuple
from mscc.frontend.tensor import Tensor
from mscc.ir.dtypes import (
    bfloat16,
    bool_,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
    uint64,
)
from mscc.ops.creation import tensor
from mscc.ops.generators import (
    Generator,
    default_generator,
    get_rng_state,
    get_seed,
    initial_seed,
    manual_seed,
    seed,
    set_rng_state,
    set_seed,
)
from mscc.version import __version__

__all__ = [
    "COMPATIBLE",
    "GRAPH_MODE",
    "LAX",
    "PYNATIVE_MODE",
    "STRICT",
    "CallbackWarning",
    "Generator",
    "GradientTape",
    "Parameter",
    "ParameterTuple",
    "RecompileWarning",
    "Symbol",
    "Tensor",
    "__version__",
    "bfloat16",
    "bool_",
    "default_generator",
    "dtype_to_nptype",
    "dtype_to_pytype",
    "enable_dynamic",
    "float16",
    "float32",
    "float64",
    "get_context",
    "get_grad",
    "get_py_obj_dtype",
    "get_rng_state",
    "get_seed",
    "grad",
    "initial_seed",
    "int8",
    "int16",
    "int32",
    "int64",
    "jacfwd",
    "jacrev",
    "jit",
    "jit_class",
    "jvp",
    "lazy_inline",
    "load_checkpoint",
    "load_checkpoint_async",
    "load_param_into_net",
    "manual_seed",
    "mutable",
    "pytype_to_dtype",
    "recompute",
    "save_checkpoint",
    "seed",
    "set_context",
    "set_device",
    "set_rng_state",
    "set_seed",
    "tensor",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "value_and_grad",
    "vjp",
    "vmap",
]
