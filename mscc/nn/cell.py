"""The Cell: a function with Parameters, which may be built from other Cells."""

from __future__ import annotations

import functools
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from mscc.frontend.context import GRAPH_MODE, settings
from mscc.frontend.functional import custom
from mscc.frontend.functional.recompute import recompute
from mscc.frontend.jit import compiled_method
from mscc.frontend.mutation import assign
from mscc.frontend.parameter import Parameter
from mscc.frontend.promotion import is_number
from mscc.frontend.tensor import Tensor, as_dtype
from mscc.frontend.trace import EAGER, Watched, current, invoke
from mscc.ir import DType
from mscc.ir.tree import map_tree
from mscc.ops.elementwise import cast

C = TypeVar("C", bound="Cell")
_UNNAMED = "Parameter"
_Hooks = tuple[Callable[..., Any], ...]
# The attributes that decide what a call does.
_CALL_SETTINGS = (
    *("construct", "bprop", "_compute_dtype", "_recomputes"),
    *("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks"),
)


def _holds_parameters(value: Any) -> bool:
    return isinstance(value, list | tuple) and bool(value) and all(isinstance(item, Parameter) for item in value)


class Cell(Watched):
    """A layer or a network. A subclass makes its Parameters and Cells in `__init__`, and defines `construct`.

    It may also define `bprop(self, *inputs, out, dout)`, which then gives the gradients of its inputs.
    """

    # Class-level defaults let a subclass set attributes before it calls `__init__`, or never call it.
    training = False
    requires_grad = False
    _auto_prefix = True
    # What `to_float` casts float arguments to.
    _compute_dtype: DType | None = None
    _recomputes = False
    _forward_pre_hooks: _Hooks = ()
    _forward_hooks: _Hooks = ()
    _backward_pre_hooks: _Hooks = ()
    _backward_hooks: _Hooks = ()
    # What `set_inputs` was given.
    _declared_inputs: tuple[Any, ...] | None = None
    # Both are replaced and never changed, so that every change passes through `Watched.__setattr__`.
    _cells: Mapping[str, Cell] = {}
    # For each attribute that holds Parameters, their names within this Cell.
    _held: Mapping[str, tuple[tuple[str, Parameter], ...]] = {}

    def __init__(self, auto_prefix: bool = True, flags: Mapping[str, Any] | None = None) -> None:
        self._auto_prefix = auto_prefix
        self.add_flags(**flags or {})

    def construct(self, *args: Any, **kwargs: Any) -> Any:
        """What calling the Cell computes."""
        raise AttributeError(f"{type(self).__name__} must define construct")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        has_hooks = self._forward_pre_hooks or self._forward_hooks or self._backward_pre_hooks or self._backward_hooks
        if current.trace is EAGER and not (has_hooks or self._compute_dtype or self._recomputes):
            # The rest would cost more than a small compiled call does. No `bprop` matters outside a gradient.
            construct = compiled_method(self.construct) if settings["mode"] == GRAPH_MODE else self.construct
            return construct(*args, **kwargs)
        current.trace.rely_on(self, *_CALL_SETTINGS)
        if self._compute_dtype is not None:
            args = map_tree(self._cast_float, args)
        for hook in self._forward_pre_hooks:
            if (changed := invoke(hook, self, args)) is not None:
                args = changed if isinstance(changed, tuple) else (changed,)
        forward: Callable[..., Any] = functools.partial(self._run, **kwargs)
        for hook in self._backward_hooks:
            forward = custom.with_backward_hook(forward, functools.partial(invoke, hook, self))
        result = forward(*args)
        for hook in reversed(self._backward_pre_hooks):
            result = custom.hooked_result(result, functools.partial(invoke, hook, self))
        for hook in self._forward_hooks:
            if (changed := invoke(hook, self, args, result)) is not None:
                result = changed
        return result

    __call__.only_forwards = True  # type: ignore[attr-defined]

    def _run(self, /, *args: Any, **kwargs: Any) -> Any:
        construct = self.construct
        if settings["mode"] == GRAPH_MODE and not current.trace.is_staging:
            construct = compiled_method(construct)
        if hasattr(self, "bprop"):
            weights = getattr(self, "internal_params", None) or self.trainable_params()
            return custom.with_bprop(construct, self.bprop, args, kwargs, weights)
        return recompute(construct, *args, **kwargs) if self._recomputes else invoke(construct, *args, **kwargs)

    def recompute(self: C, mode: bool = True, **options: Any) -> C:
        """Has the backward pass run this Cell again, so that its intermediate tensors need not be kept."""
        return self.add_flags(_recomputes=mode)

    def register_forward_pre_hook(self, hook_fn: Callable[..., Any]) -> custom.HookHandle:
        """Calls `hook_fn(cell, inputs)` before each call. It may return other inputs."""
        return custom.HookHandle(self, "_forward_pre_hooks", hook_fn)

    def register_forward_hook(self, hook_fn: Callable[..., Any]) -> custom.HookHandle:
        """Calls `hook_fn(cell, inputs, output)` after each call. It may return another output."""
        return custom.HookHandle(self, "_forward_hooks", hook_fn)

    def register_backward_pre_hook(self, hook_fn: Callable[..., Any]) -> custom.HookHandle:
        """Calls `hook_fn(cell, output_gradients)` before this Cell's backward pass. It may return others."""
        return custom.HookHandle(self, "_backward_pre_hooks", hook_fn)

    def register_backward_hook(self, hook_fn: Callable[..., Any]) -> custom.HookHandle:
        """Calls `hook_fn(cell, input_gradients, output_gradients)` after it. It may return other input gradients."""
        return custom.HookHandle(self, "_backward_hooks", hook_fn)

    def _cast_float(self, item: Any) -> Any:
        """An argument or a weight in the dtype that `to_float` chose."""
        is_float = isinstance(item, Tensor) and not is_number(item) and item.dtype.is_float
        return cast(item, self._compute_dtype) if is_float and self._compute_dtype else item

    def __setattr__(self, name: str, value: Any) -> None:
        old = vars(self).get(name)
        if old is value and name in vars(self):
            return
        if isinstance(old, Parameter) and not isinstance(value, Parameter) and value is not None:
            if not (isinstance(value, Tensor) or is_number(value)):
                raise TypeError(f"`{name}` is a Parameter, and cannot become a {type(value).__name__}")
            assign(old, value)
            return
        super().__setattr__(name, value)
        self._register(name, value)

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        self._register(name, None)

    def _register(self, name: str, value: Any) -> None:
        if isinstance(value, Cell) and self._auto_prefix:
            value.update_parameters_name(f"{name}.")
        held: tuple[tuple[str, Parameter], ...] = ()
        if isinstance(value, Parameter):
            if value.name == _UNNAMED:
                value.name = name
            held = ((name, value),)
        elif _holds_parameters(value):
            taken = sum(map(len, self._held.values()))
            for number, item in enumerate(value, taken):
                if item.name == _UNNAMED:
                    item.name = f"{_UNNAMED}${number}"
            held = tuple((item.name, item) for item in value)
        self._replace_entry("_cells", name, value if isinstance(value, Cell) else None)
        self._replace_entry("_held", name, held or None)

    def _replace_entry(self, table: str, name: str, entry: Any) -> None:
        entries = getattr(self, table)
        if entry is not None or name in entries:
            changed = {**entries, name: entry}
            Watched.__setattr__(self, table, {key: item for key, item in changed.items() if item is not None})

    def insert_child_to_cell(self, child_name: str, child_cell: Cell) -> None:
        """Adds a Cell under this name."""
        if not isinstance(child_cell, Cell):
            raise TypeError(f"a child must be a Cell, not {type(child_cell).__name__}")
        setattr(self, child_name, child_cell)

    def insert_param_to_cell(self, param_name: str, param: Parameter | None) -> None:
        """Adds a Parameter under this name."""
        if param is not None and not isinstance(param, Parameter):
            raise TypeError(f"expected a Parameter, not {type(param).__name__}")
        setattr(self, param_name, param)

    def name_cells(self) -> dict[str, Cell]:
        """The children by name, each once."""
        first: dict[int, tuple[str, Cell]] = {}
        for name, cell in self._cells.items():
            first.setdefault(id(cell), (name, cell))
        return OrderedDict(first.values())

    def cells(self) -> list[Cell]:
        """The children, each once."""
        return list(self.name_cells().values())

    def cells_and_names(self, cells: set[Cell] | None = None, name_prefix: str = "") -> Iterator[tuple[str, Cell]]:
        """This Cell and all below it that are not among `cells`, each with its path."""
        seen = set() if cells is None else cells
        if self in seen:
            return
        seen.add(self)
        yield name_prefix, self
        for name, cell in self._cells.items():
            yield from cell.cells_and_names(seen, f"{name_prefix}.{name}" if name_prefix else name)

    def parameters_and_names(self, name_prefix: str = "", expand: bool = True) -> Iterator[tuple[str, Parameter]]:
        """Each Parameter once, with its path: this Cell's own, and with `expand` then its children's."""
        seen = set()
        for path, cell in self.cells_and_names(name_prefix=name_prefix) if expand else [(name_prefix, self)]:
            for name, parameter in (pair for pairs in cell._held.values() for pair in pairs):
                if id(parameter) not in seen:
                    seen.add(id(parameter))
                    yield f"{path}.{name}" if path else name, parameter

    def get_parameters(self, expand: bool = True) -> Iterator[Parameter]:
        """Each Parameter once."""
        return (parameter for _, parameter in self.parameters_and_names(expand=expand))

    def trainable_params(self, recurse: bool = True) -> list[Parameter]:
        """The Parameters that have `requires_grad`."""
        return [parameter for parameter in self.get_parameters(recurse) if parameter.requires_grad]

    def untrainable_params(self, recurse: bool = True) -> list[Parameter]:
        """The Parameters that do not have `requires_grad`."""
        return [parameter for parameter in self.get_parameters(recurse) if not parameter.requires_grad]

    def parameters_dict(self, recurse: bool = True) -> dict[str, Parameter]:
        """The Parameters by their own names."""
        return OrderedDict((parameter.name, parameter) for parameter in self.get_parameters(recurse))

    def state_dict(self) -> dict[str, Parameter]:
        """The Parameters by their paths."""
        return OrderedDict(self.parameters_and_names())

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True) -> tuple[list[str], list[str]]:
        """Copies in Parameters by path. Returns the missing and the unexpected paths, which `strict` refuses."""
        own = self.state_dict()
        missing, unexpected = (
            [key for key in own if key not in state_dict],
            [key for key in state_dict if key not in own],
        )
        if strict and (missing or unexpected):
            raise RuntimeError(f"the state does not fit {type(self).__name__}: it lacks {missing} and has {unexpected}")
        for key in own.keys() & state_dict.keys():
            own[key].set_data(state_dict[key])
        return missing, unexpected

    def update_parameters_name(self, prefix: str = "", recurse: bool = True) -> None:
        """Names each Parameter by its path, after `prefix`."""
        for name, parameter in self.parameters_and_names(expand=recurse):
            parameter.name = prefix + name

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
        """Sets `requires_grad`. Any Cell can be differentiated, whatever that says."""
        return self.add_flags(requires_grad=requires_grad)

    def to_float(self: C, dst_type: Any) -> C:
        """Makes this Cell and those below cast their float arguments to `dst_type`, and layers their weights."""
        dtype = as_dtype(dst_type)
        if not dtype.is_float:
            raise ValueError(f"to_float takes a float dtype, not {dtype.name}")
        return self.add_flags_recursive(_compute_dtype=dtype)

    def set_inputs(self, *inputs: Any) -> None:
        """Declares the arguments, so that one compilation serves every size that a placeholder leaves open."""
        self._declared_inputs = inputs

    def get_inputs(self) -> tuple[Any, ...] | None:
        """What `set_inputs` was given."""
        return self._declared_inputs

    @property
    def cls_name(self) -> str:
        """The name of its class."""
        return type(self).__name__

    def extend_repr(self) -> str:
        """The settings to show when it is printed."""
        return ""

    def __repr__(self) -> str:
        children = "".join(f"\n({name}): {cell!r}".replace("\n", "\n  ") for name, cell in self._cells.items())
        return f"{self.cls_name}({self.extend_repr()}{children}{children and chr(10)})"
