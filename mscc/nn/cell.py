"""The Cell: a function with Parameters, which may be built from other Cells."""

from __future__ import annotations

import contextlib
import functools
import weakref
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from typing import Any, TypeVar

from mscc.functional import custom
from mscc.functional.copied_arguments import call_with_tensors
from mscc.functional.forward_pass import call_cell
from mscc.functional.recompute import recompute
from mscc.ir import DType
from mscc.ir.tree import map_tree
from mscc.jit_cache.jit import DeclaresInputs, JitFunction, compiled_method, warn_unless_compiled
from mscc.ops.math.elementwise import cast_
from mscc.staging.arguments import signature_of
from mscc.staging.objects.source import is_mscc, only_forwards
from mscc.tensors.context import GRAPH_MODE, settings
from mscc.tensors.mutation import assign
from mscc.tensors.parameter import Parameter, ParameterTuple
from mscc.tensors.precision import cast_weight
from mscc.tensors.promotion import is_number
from mscc.tensors.tensor import Tensor, as_dtype, as_tensor
from mscc.tensors.trace import EAGER, Watched, casting_weights, current, invoke

C = TypeVar("C", bound="Cell")
_UNNAMED = "Parameter"
_Hooks = tuple[Callable[..., Any], ...]
# The attributes that decide what a call does.
_CALL_SETTINGS = (
    *("construct", "bprop", "_compute_dtype", "_result_dtype", "_recomputes", "requires_grad"),
    *("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks"),
)


class _Children(dict[str, Any]):
    """Is a Cell's table of children. Libraries write to it to replace a layer, which must reach the attribute too."""

    def __init__(self, children: Any = (), owner: Cell | None = None) -> None:
        super().__init__(children)
        self.__setstate__((owner,))

    def __setstate__(self, state: tuple[Cell | None]) -> None:
        self._owner = None if state[0] is None else weakref.ref(state[0])

    def __reduce__(self) -> tuple[Any, ...]:
        return _Children, (dict(self),), (self._owner and self._owner(),)

    def _cell(self) -> Cell:
        if (owner := None if self._owner is None else self._owner()) is None:
            raise TypeError("this `_cells` cannot be changed; use insert_child_to_cell or setattr")
        return owner

    def __setitem__(self, name: str, cell: Any) -> None:
        self._cell().insert_child_to_cell(name, cell)

    def __delitem__(self, name: str) -> None:
        if name not in self:
            raise KeyError(name)
        delattr(self._cell(), name)

    # A dict's own methods would bypass those two.
    update, setdefault = MutableMapping.update, MutableMapping.setdefault

    def pop(self, name: str, *default: Any) -> Any:
        if name in self:
            del self[name]
        return dict(self).pop(name, *default)

    def popitem(self) -> tuple[str, Any]:
        name, cell = dict(self).popitem()
        del self[name]
        return name, cell

    def clear(self) -> None:
        for name in self:
            del self[name]


def _cast_to(dtype: DType | None, item: Any) -> Any:
    is_float = isinstance(item, Tensor) and not is_number(item) and item.dtype.is_float
    return cast_(item, dtype) if is_float and dtype else item


def _as_tuple(inputs: Any) -> tuple[Any, ...]:
    return inputs if isinstance(inputs, tuple) else (inputs,)


# Every forward hook is kept in the form that takes the keywords too.
def _pre_hook(hook: Any, with_kwargs: bool, cell: Cell, args: Any, kwargs: Any) -> tuple[Any, Any]:
    changed = invoke(hook, cell, args, kwargs) if with_kwargs else invoke(hook, cell, args)
    if changed is None:
        return args, kwargs
    if with_kwargs and not (isinstance(changed, tuple) and len(changed) == 2):
        raise RuntimeError("a hook that takes keywords returns None, or the new arguments and the new keywords")
    return (_as_tuple(changed[0]), changed[1]) if with_kwargs else (_as_tuple(changed), kwargs)


def _post_hook(hook: Any, with_kwargs: bool, cell: Cell, args: Any, kwargs: Any, result: Any) -> Any:
    changed = invoke(hook, cell, args, kwargs, result) if with_kwargs else invoke(hook, cell, args, result)
    return result if changed is None else changed


def no_init_parameters() -> contextlib.AbstractContextManager[None]:
    """Returns a context for making Cells whose weights will be loaded. mscc fills them all the same."""
    return contextlib.nullcontext()


def _holds_parameters(value: Any) -> bool:
    return isinstance(value, list | tuple) and bool(value) and all(isinstance(item, Parameter) for item in value)


class Cell(DeclaresInputs):
    """Is the base class of layers and networks.

    A subclass makes its Parameters and Cells in `__init__`, and defines `construct`.

    It may also define `bprop(self, *inputs, out, dout)`, which then gives the gradients of its inputs.
    """

    # Class-level defaults let a subclass set attributes before it calls `__init__`, or never call it.
    training = False
    requires_grad = False
    # Programs set these for MindSpore's compiler.
    phase = "train"
    pipeline_stage: int | None = None
    # Its path, once `update_cell_prefix` has been called on the network.
    param_prefix = ""
    # Networks written for MindSpore use this without making it.
    cast = staticmethod(cast_)
    _auto_prefix = True
    # What `to_float` casts float arguments and Parameters to.
    _compute_dtype: DType | None = None
    # What mixed precision casts its float results to.
    _result_dtype: DType | None = None
    _recomputes = False
    # True of an optimizer. A call that runs one is no forward pass.
    _updates_weights = False
    _forward_pre_hooks: _Hooks = ()
    _forward_hooks: _Hooks = ()
    _backward_pre_hooks: _Hooks = ()
    _backward_hooks: _Hooks = ()
    # The names of its buffers, each with whether `state_dict` has it.
    _buffers: Mapping[str, bool] = {}
    # The tables are replaced and never changed, so that every change passes through `Watched.__setattr__`.
    _cells: Mapping[str, Cell] = _Children()
    # For each attribute that holds Parameters, their names within this Cell.
    _held: Mapping[str, tuple[tuple[str, Parameter], ...]] = {}

    def __init__(self, auto_prefix: bool = True, flags: Mapping[str, Any] | None = None) -> None:
        self._auto_prefix = auto_prefix
        Watched.__setattr__(self, "_cells", _Children(self._cells, self))
        self.add_flags(**flags or {})

    def construct(self, *args: Any, **kwargs: Any) -> Any:
        """Defines what calling the Cell computes."""
        raise AttributeError(f"{type(self).__name__} must define construct")

    @only_forwards
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        has_hooks = self._forward_pre_hooks or self._forward_hooks or self._backward_pre_hooks or self._backward_hooks
        casts = self._compute_dtype or current.weight_dtype
        if current.trace is EAGER and not (has_hooks or casts or self._recomputes or self.requires_grad):
            # The rest would cost more than a small compiled call does. No `bprop` matters outside a gradient.
            construct = compiled_method(self.construct) if settings["mode"] == GRAPH_MODE else self.construct
            if settings["device_target"] == "GPU":
                warn_unless_compiled(construct)
            if type(getattr(construct, "__func__", construct)) is JitFunction:
                return construct(*args, **kwargs)
            return call_cell(self, lambda: call_with_tensors(construct, args, kwargs), args, kwargs, is_taped=False)
        current.trace.rely_on(self, *_CALL_SETTINGS)
        forward = functools.partial(call_with_tensors, self._run_with_hooks, args, kwargs)
        return call_cell(self, forward, args, kwargs, is_taped=self._is_taped())

    def _is_taped(self) -> bool:
        """Returns whether a call keeps its operations for a gradient.

        A compiled evaluation or training step stays fast.
        """
        if not self.requires_grad or (settings["mode"] == GRAPH_MODE and current.trace is EAGER and not self.training):
            return False
        return not any(cell._updates_weights for _, cell in self.cells_and_names())

    def _run_with_hooks(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._compute_dtype is not None:
            args, kwargs = map_tree(self._cast_float, (args, kwargs))
        for hook in self._forward_pre_hooks:
            args, kwargs = hook(self, args, kwargs)
        forward: Callable[..., Any] = functools.partial(self._run, **kwargs)
        for hook in self._backward_hooks:
            forward = custom.with_backward_hook(forward, functools.partial(invoke, hook, self))
        result = forward(*args)
        for hook in reversed(self._backward_pre_hooks):
            result = custom.hooked_result(result, functools.partial(invoke, hook, self))
        for hook in self._forward_hooks:
            result = hook(self, args, kwargs, result)
        return map_tree(functools.partial(_cast_to, self._result_dtype), result) if self._result_dtype else result

    def _run(self, /, *args: Any, **kwargs: Any) -> Any:
        # mscc's layers cast their weights themselves, where that is safe. An optimizer's step needs every digit.
        dtype = None if is_mscc(self.construct) or self._updates_weights else self._compute_dtype
        if dtype is None and current.weight_dtype is None:
            return self._construct(args, kwargs)
        with casting_weights(dtype):
            result = self._construct(args, kwargs)
        return map_tree(lambda x: x if isinstance(x, Parameter) else cast_weight(x, dtype), result) if dtype else result

    def _construct(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        construct = self.construct
        if settings["mode"] == GRAPH_MODE and not current.trace.is_staging:
            construct = compiled_method(construct)
        if settings["device_target"] == "GPU" and not current.trace.is_staging:
            warn_unless_compiled(construct)
        if hasattr(self, "bprop"):
            weights = getattr(self, "internal_params", None) or self.trainable_params()
            return custom.with_bprop(construct, self.bprop, args, kwargs, weights)
        return recompute(construct, *args, **kwargs) if self._recomputes else invoke(construct, *args, **kwargs)

    def recompute(self: C, mode: bool = True, **options: Any) -> C:
        """Makes the backward pass run this Cell again, so that its intermediate tensors need not be kept."""
        return self.add_flags(_recomputes=mode)

    def register_forward_pre_hook(
        self, hook_fn: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> custom.HookHandle:
        """Calls `hook_fn(cell, inputs)` before each call. It may return other inputs.

        With `with_kwargs` it is also given the keywords, and may return `(inputs, keywords)`.
        """
        hook = functools.partial(_pre_hook, custom.checked_hook(hook_fn), with_kwargs)
        return custom.HookHandle(self, "_forward_pre_hooks", hook, prepend)

    def register_forward_hook(
        self, hook_fn: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> custom.HookHandle:
        """Calls `hook_fn(cell, inputs, output)` after each call. It may return another output.

        With `with_kwargs` it is given the keywords before the output.
        """
        hook = functools.partial(_post_hook, custom.checked_hook(hook_fn), with_kwargs)
        return custom.HookHandle(self, "_forward_hooks", hook, prepend)

    def register_backward_pre_hook(self, hook_fn: Callable[..., Any]) -> custom.HookHandle:
        """Calls `hook_fn(cell, output_gradients)` before this Cell's backward pass. It may return others."""
        return custom.HookHandle(self, "_backward_pre_hooks", hook_fn)

    def register_backward_hook(self, hook_fn: Callable[..., Any]) -> custom.HookHandle:
        """Calls `hook_fn(cell, input_gradients, output_gradients)` after it. It may return other input gradients."""
        return custom.HookHandle(self, "_backward_hooks", hook_fn)

    def _cast_float(self, item: Any) -> Any:
        """Returns an argument or a weight in the dtype that `to_float` chose."""
        return _cast_to(self._compute_dtype, item)

    def __setattr__(self, name: str, value: Any) -> None:
        old = vars(self).get(name)
        if old is value and name in vars(self):
            return
        if isinstance(old, Parameter) and not isinstance(value, Parameter) and value is not None:
            if not (isinstance(value, Tensor) or is_number(value)):
                raise TypeError(f"`{name}` is a Parameter, and cannot become a {type(value).__name__}")
            assign(old, value)
            return
        if isinstance(value, Cell) and self._auto_prefix:
            value.update_parameters_name(f"{name}.")
        super().__setattr__(name, value)
        self._register(name, value)

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        self._register(name, None)
        self._replace_entry("_buffers", name, None)

    def _register(self, name: str, value: Any) -> None:
        held: tuple[tuple[str, Parameter], ...] = ()
        if isinstance(value, Parameter):
            if value.name == _UNNAMED:
                value.name = name
            held = ((name, value),)
        elif _holds_parameters(value):
            taken = sum(len(each) for each in vars(self).values() if each is not value and _holds_parameters(each))
            for number, item in enumerate(value, taken):
                if item.name == _UNNAMED:
                    item.name = f"{_UNNAMED}${number}"
            # As in MindSpore, a plain list or tuple only refers to its Parameters.
            held = tuple((item.name, item) for item in value if isinstance(value, ParameterTuple))
        self._replace_entry("_cells", name, value if isinstance(value, Cell) else None)
        self._replace_entry("_held", name, held or None)

    def _replace_entry(self, table: str, name: str, entry: Any) -> None:
        entries = getattr(self, table)
        if entry is not None or name in entries:
            changed = {**entries, name: entry}
            kept = {key: item for key, item in changed.items() if item is not None}
            Watched.__setattr__(self, table, _Children(kept, self) if table == "_cells" else kept)

    def insert_child_to_cell(self, child_name: str, child_cell: Cell) -> None:
        """Adds a Cell under this name. Unlike an assignment, it leaves the names of that Cell's Parameters."""
        if not isinstance(child_cell, Cell):
            raise TypeError(f"a child must be a Cell, not {type(child_cell).__name__}")
        self._check_member_name(child_name, self._cells)
        Watched.__setattr__(self, child_name, child_cell)
        self._register(child_name, child_cell)

    def _check_member_name(self, name: str, replaceable: Mapping[str, Any]) -> None:
        if not name or "." in name or (getattr(self, name, None) is not None and name not in replaceable):
            raise KeyError(f"{name!r} is empty, has a dot, or already names something else in {self.cls_name}")

    def insert_param_to_cell(
        self, param_name: str, param: Parameter | None, check_name_contain_dot: bool = True
    ) -> None:
        """Adds a Parameter under this name."""
        if param is not None and not isinstance(param, Parameter):
            raise TypeError(f"expected a Parameter, not {type(param).__name__}")
        self._check_member_name(param_name if check_name_contain_dot else param_name.replace(".", "_"), self._held)
        setattr(self, param_name, param)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Adds a tensor that is state but no Parameter. If it is `persistent`, `state_dict` has it."""
        if not isinstance(tensor, Tensor | None):
            raise TypeError(f"a buffer is a Tensor or None, not {type(tensor).__name__}")
        self._check_member_name(name, self._buffers)
        Watched.__setattr__(self, name, tensor)
        self._replace_entry("_buffers", name, persistent)

    def _named_buffers(self, prefix: str, recurse: bool) -> Iterator[tuple[str, Tensor, bool]]:
        for path, cell in self.cells_and_names(name_prefix=prefix) if recurse else [(prefix, self)]:
            for name, is_persistent in cell._buffers.items():
                if (buffer := getattr(cell, name)) is not None:
                    yield f"{path}.{name}" if path else name, buffer, is_persistent

    def named_buffers(self, prefix: str = "", recurse: bool = True) -> Iterator[tuple[str, Tensor]]:
        """Yields each buffer once, with its path."""
        first: dict[int, tuple[str, Tensor]] = {}
        for path, buffer, _ in self._named_buffers(prefix, recurse):
            first.setdefault(id(buffer), (path, buffer))
        return iter(first.values())

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """Yields each buffer once."""
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def get_buffer(self, target: str) -> Any:
        """Returns the buffer at a path such as "block.mask"."""
        path, _, name = target.rpartition(".")
        if name not in (cell := self.get_sub_cell(path))._buffers:
            raise AttributeError(f"{cell.cls_name} has no buffer `{name}`")
        return getattr(cell, name)

    def get_sub_cell(self, target: str) -> Cell:
        """Returns the Cell at a path such as "layers.0.dense"."""
        cell = self
        for name in target.split(".") if target else ():
            if name not in cell._cells:
                raise AttributeError(f"{cell.cls_name} has no child `{name}`")
            cell = cell._cells[name]
        return cell

    def name_cells(self) -> dict[str, Cell]:
        """Returns the children by name, each once."""
        first: dict[int, tuple[str, Cell]] = {}
        for name, cell in self._cells.items():
            first.setdefault(id(cell), (name, cell))
        return OrderedDict(first.values())

    def cells(self) -> list[Cell]:
        """Returns the children, each once."""
        return list(self.name_cells().values())

    def cells_and_names(self, cells: set[Cell] | None = None, name_prefix: str = "") -> Iterator[tuple[str, Cell]]:
        """Yields this Cell and all below it that are not among `cells`, each with its path."""
        seen = set() if cells is None else cells
        if self in seen:
            return
        seen.add(self)
        yield name_prefix, self
        for name, cell in self._cells.items():
            yield from cell.cells_and_names(seen, f"{name_prefix}.{name}" if name_prefix else name)

    def parameters_and_names(self, name_prefix: str = "", expand: bool = True) -> Iterator[tuple[str, Parameter]]:
        """Yields each Parameter once, with its path: this Cell's own, and with `expand` then its children's."""
        seen = set()
        for path, cell in self.cells_and_names(name_prefix=name_prefix) if expand else [(name_prefix, self)]:
            for name, parameter in (pair for pairs in cell._held.values() for pair in pairs):
                if id(parameter) not in seen:
                    seen.add(id(parameter))
                    yield f"{path}.{name}" if path else name, parameter

    def get_parameters(self, expand: bool = True) -> Iterator[Parameter]:
        """Yields each Parameter once, and each with a name of its own."""
        if expand:
            self.check_names_and_refresh_name()
        return (parameter for _, parameter in self.parameters_and_names(expand=expand))

    def _repeated_names(self) -> list[str]:
        counts = Counter(parameter.name for _, parameter in self.parameters_and_names())
        return [name for name, count in counts.items() if count > 1]

    def check_names(self) -> None:
        """Raises ValueError if two Parameters have one name."""
        if repeated := self._repeated_names():
            raise ValueError(f"several Parameters are named {', '.join(repeated)}")

    def check_names_and_refresh_name(self) -> None:
        """Names every Parameter by its path if two have one name, as when two CellLists were filled late."""
        if self._repeated_names():
            self.update_parameters_name()

    def trainable_params(self, recurse: bool = True) -> list[Parameter]:
        """Returns the Parameters that have `requires_grad`."""
        return [parameter for parameter in self.get_parameters(recurse) if parameter.requires_grad]

    def untrainable_params(self, recurse: bool = True) -> list[Parameter]:
        """Returns the Parameters that do not have `requires_grad`."""
        return [parameter for parameter in self.get_parameters(recurse) if not parameter.requires_grad]

    def parameters_dict(self, recurse: bool = True) -> dict[str, Parameter]:
        """Returns the Parameters by their own names."""
        return OrderedDict((parameter.name, parameter) for parameter in self.get_parameters(recurse))

    def state_dict(self, *, destination: dict[str, Any] | None = None, prefix: str = "") -> dict[str, Any]:
        """Returns the Parameters and the persistent buffers by their paths, each after `prefix`."""
        state = OrderedDict() if destination is None else destination
        buffers = [(path, buffer) for path, buffer, is_persistent in self._named_buffers("", True) if is_persistent]
        state.update((prefix + path, tensor) for path, tensor in (*self.parameters_and_names(), *buffers))
        return state

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True) -> tuple[list[str], list[str]]:
        """Copies in Parameters by path. Returns the missing and the unexpected paths, which `strict` refuses."""
        own = self.state_dict()
        missing, unexpected = (
            [key for key in own if key not in state_dict],
            [key for key in state_dict if key not in own],
        )
        if strict and (missing or unexpected):
            raise RuntimeError(f"the state does not fit {type(self).__name__}: it lacks {missing} and has {unexpected}")
        given = {key: as_tensor(state_dict[key]) for key in own if key in state_dict}
        for key, tensor in given.items():
            if tensor.shape != own[key].shape:
                raise ValueError(f"`{key}` has shape {list(own[key].shape)}, but the state has {list(tensor.shape)}")
        for key, tensor in given.items():
            assign(own[key], tensor)
        return missing, unexpected

    def update_parameters_name(self, prefix: str = "", recurse: bool = True) -> None:
        """Names each Parameter by its path, after `prefix`."""
        for name, parameter in self.parameters_and_names(expand=recurse):
            if parameter.name != prefix + name:
                parameter.name = prefix + name

    def update_cell_prefix(self) -> None:
        """Sets `param_prefix`, here and on every Cell below, to that Cell's path."""
        for path, cell in self.cells_and_names():
            cell.add_flags(param_prefix=path)

    def shard(self, in_strategy: Any, out_strategy: Any = None, parameter_plan: Any = None) -> None:
        """Has no effect: it applies only in the parallel modes that split a model, which mscc refuses."""

    def set_comm_fusion(self: C, fusion_type: int, recurse: bool = True) -> C:
        """Has no effect: mscc decides itself how to group the gradients that ranks exchange."""
        return self

    def set_broadcast_flag(self: C, mode: bool = True) -> C:
        """Sets `broadcast_flag` here and on every Cell below."""
        return self.add_flags_recursive(broadcast_flag=mode)

    def init_parameters_data(self, auto_parallel_mode: bool = False) -> dict[Parameter, Parameter]:
        """Maps each Parameter to itself: they all have their data from the start."""
        return {parameter: parameter for parameter in self.get_parameters()}

    def apply(self: C, fn: Callable[[Cell], Any]) -> C:
        """Calls `fn` on every Cell below this one, children first, and then on this one."""
        for cell in self.cells():
            cell.apply(fn)
        invoke(fn, self)
        return self

    def add_flags(self: C, **flags: Any) -> C:
        """Sets these attributes."""
        for name, value in flags.items():
            invoke(setattr, self, name, value)
        return self

    def add_flags_recursive(self: C, **flags: Any) -> C:
        """Sets these attributes here and on every Cell below."""
        for _, cell in self.cells_and_names():
            cell.add_flags(**flags)
        return self

    def set_train(self: C, mode: bool = True) -> C:
        """Sets `training` here and on every Cell below."""
        return self.add_flags_recursive(training=mode)

    def set_grad(self: C, requires_grad: bool = True) -> C:
        """Makes each call keep its operations, so that a gradient at the same arguments need not run it again."""
        return self.add_flags(requires_grad=requires_grad)

    def to_float(self: C, dst_type: Any) -> C:
        """Makes this Cell and those below compute in `dst_type`: float arguments and Parameters are cast to it."""
        dtype = as_dtype(dst_type)
        if not dtype.is_float:
            raise ValueError(f"to_float takes a float dtype, not {dtype.name}")
        return self.add_flags_recursive(_compute_dtype=dtype, _result_dtype=None)

    def cast_inputs(self, inputs: Any, dst_type: Any) -> Any:
        """Returns the inputs, with their float tensors in this dtype."""
        return map_tree(functools.partial(_cast_to, as_dtype(dst_type)), inputs)

    def set_inputs(self, *inputs: Any, **by_name: Any) -> None:
        """Declares the arguments, so that one compilation serves every size that a placeholder leaves open."""
        if by_name:
            names = list(signature_of(self).parameters)
            if unknown := by_name.keys() - set(names):
                raise ValueError(f"{self.cls_name}.construct has no argument {', '.join(sorted(unknown))}")
            given = {**dict(zip(names, inputs or self._declared_inputs or (), strict=False)), **by_name}
            inputs = tuple(given.get(name) for name in names[: max(map(names.index, given)) + 1])
        self._declared_inputs = inputs

    def set_jit_config(self, jit_config: Any) -> None:
        """Takes a `JitConfig`, which has no effect."""

    def compile(self, *args: Any, **kwargs: Any) -> None:
        """Builds the compiled form of `construct` for such arguments, without running it."""
        method = compiled_method(self.construct)
        own = (method.__self__,) if hasattr(method, "__func__") else ()
        getattr(method, "__func__", method).compile(*own, *args, **kwargs)

    def compile_and_run(self, *args: Any, **kwargs: Any) -> Any:
        """Calls the compiled form of `construct`, whatever the mode."""
        return compiled_method(self.construct)(*args, **kwargs)

    def get_inputs(self) -> tuple[Any, ...] | None:
        """Returns what `set_inputs` was given."""
        return self._declared_inputs

    @property
    def cls_name(self) -> str:
        """Returns the name of its class."""
        return type(self).__name__

    def extend_repr(self) -> str:
        """Returns the settings to show when it is printed."""
        return ""

    def __repr__(self) -> str:
        children = "".join(f"\n({name}): {cell!r}".replace("\n", "\n  ") for name, cell in self._cells.items())
        return f"{self.cls_name}({self.extend_repr()}{children}{children and chr(10)})"
