"""Turns ONNX's messages into a `Graph`, and finds all that mscc cannot compile in them before anything runs."""

from __future__ import annotations

import functools
import re
from collections import ChainMap, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto, TensorProto, ValueInfoProto, helper
from onnx.defs import OpSchema, SchemaError, get_schema

from mscc.ir import Location
from mscc.ir.dtypes import Array
from mscc.onnx import files
from mscc.onnx.contrib import SCHEMAS
from mscc.onnx.graph import Declaration, Graph, LocalFunction, Node
from mscc.onnx.qdq import with_quantized_products
from mscc.onnx.repacking import repacked
from mscc.onnx.table import LATEST_OPSET, RULES, Rule
from mscc.onnx.weights import Weights
from mscc.ops.arrays.layout import dims_of
from mscc.tensors.parameter import Parameter
from mscc.tensors.tensor import Tensor

# Local functions are inlined, so a small file could stand for more nodes than any machine can compile.
MAX_NODES, MAX_NESTING = 200_000, 32
_MAX_NODES_NAMED = 8
_TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "output_datatype", "precision")
_CONSTANT_KINDS = ("TENSOR", "SPARSE_TENSOR", "FLOAT", "FLOATS", "INT", "INTS", "STRING", "STRINGS")
# Where an operator may read a constant of a type that only quantization uses.
_NARROW_OPERANDS = {"Cast": (0,), "DequantizeLinear": (0, 1, 2), "QuantizeLinear": (2,)}


def read_graph(path: Path) -> tuple[Graph, list[Parameter]]:
    model = files.read_model(path)
    reader = _Reader(path, model.functions, Weights())
    for each in model.graph.input:
        if each.type.WhichOneof("value") != "tensor_type":
            reader.refuse(f"an input of {each.type.WhichOneof('value') or 'no type'}", each.name)
        elif not each.type.tensor_type.elem_type:
            raise files.damaged(path, f"its input {each.name!r} has no element type")
    try:
        graph = reader.graph(model.graph, _Context(_opsets(model.opset_import)))
    except UnicodeDecodeError:
        raise files.damaged(path, "a name in it is not UTF-8") from None
    reader.check()
    assert reader.weights is not None
    return graph, list(reader.weights.parameters.values())


def _opsets(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    return {_domain(each.domain): each.version for each in imports}


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _printable(text: Any) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


@dataclass(frozen=True)
class _Context:
    opsets: Mapping[str, int]
    # The attributes of the call, within a function.
    arguments: Mapping[str, AttributeProto] = field(default_factory=dict)
    # The names that are defined, each with its element type if it is a constant.
    scope: ChainMap[str, int | None] = field(default_factory=ChainMap)
    depth: int = 0


@dataclass(frozen=True)
class _StandardFunction:
    """Gives the function that ONNX defines an operator with. That may depend on the types of the operands."""

    node: bytes
    opset: int
    path: Path

    def __call__(self, operands: Sequence[Tensor | None]) -> Graph:
        return _standard_function(self, tuple(map(_type_of, operands)))


def _type_of(operand: Tensor | None) -> bytes:
    if operand is None:
        return b""
    shape = [size if isinstance(size, int) else None for size in dims_of(operand)]
    declared = helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(operand.dtype.numpy), shape)
    return bytes(declared.SerializeToString())


def _function_versions(schema: Any, opset: int) -> list[int]:
    """Returns the opsets that ONNX has written the operator's function for, with the one to use first."""
    versions = {*schema.function_opset_versions, *schema.context_dependent_function_opset_versions}
    return sorted(versions, key=lambda version: (version > opset, abs(version - opset)))


@functools.lru_cache(maxsize=256)
def _standard_function(wanted: _StandardFunction, types: tuple[bytes, ...]) -> Graph:
    node = NodeProto.FromString(wanted.node)
    schema: Any = get_schema(node.op_type, wanted.opset)
    version = _function_versions(schema, wanted.opset)[0]
    if version in schema.context_dependent_function_opset_versions:
        text = schema.get_context_dependent_function_with_opset_version(version, wanted.node, list(types))
    else:
        text = schema.get_function_with_opset_version(version)
    function = FunctionProto.FromString(text)
    if not function.node:
        raise NotImplementedError(f"ONNX does not define {node.op_type} for these attributes and operands")
    reader = _Reader(wanted.path, (), None)
    graph = reader.function(function, node, _defaults(schema), _Context({"": version}))
    reader.check()
    return graph


def _defaults(schema: OpSchema) -> dict[str, AttributeProto]:
    return {name: each.default_value for name, each in schema.attributes.items() if each.default_value.type}


class _Reader:
    def __init__(self, path: Path, functions: Iterable[FunctionProto], weights: Weights | None) -> None:
        self._path, self.weights = path, weights
        self._functions = {(each.domain, each.name, each.overload): each for each in functions}
        self._unsupported: defaultdict[str, list[str]] = defaultdict(list)
        self._count = 0

    def refuse(self, what: str, where: str) -> None:
        self._unsupported[_printable(what)].append(_printable(where))

    def check(self) -> None:
        lines = []
        for what, places in sorted(self._unsupported.items()):
            names = list(dict.fromkeys(places))
            more = f", and {len(names) - _MAX_NODES_NAMED} more" if len(names) > _MAX_NODES_NAMED else ""
            lines.append(f"  {what}: {', '.join(names[:_MAX_NODES_NAMED])}{more}\n")
        if lines:
            raise NotImplementedError(
                f"{self._path} uses parts of ONNX that mscc lacks:\n{''.join(lines)}"
                f"Export the model with the standard operators of opset 11 to {LATEST_OPSET}, and before any runtime "
                "optimizes it; or leave these steps out of it, and write them in Python around `mscc.onnx.load`"
            )

    def _damaged(self, problem: str) -> ValueError:
        return files.damaged(self._path, _printable(problem))

    def graph(self, proto: GraphProto, outer: _Context) -> Graph:
        if outer.depth > MAX_NESTING:
            raise ValueError(f"{self._path} nests graphs and functions more than {MAX_NESTING} deep")
        context = replace(outer, scope=outer.scope.new_child(), depth=outer.depth + 1)
        stored = {each.name: each for each in proto.initializer} | {x.values.name: x for x in proto.sparse_initializer}
        live = _live_nodes(proto)
        constants = {node.output[0]: self._constant(node, context) for node in live if _is_constant(node)}
        inputs = tuple(self._declaration(each) for each in proto.input if each.name not in stored)
        context.scope.update({each.name: None for each in inputs})
        context.scope.update({name: _element_type(each) for name, each in (stored | constants).items()})
        nodes = tuple(self._node(node, context) for node in live if not _is_constant(node))
        outputs = tuple(map(self._declaration, proto.output))
        if missing := [each.name for each in outputs if each.name not in context.scope]:
            raise self._damaged(f"nothing computes its output {missing[0]!r}")
        used = {each.name for each in outputs}.union(*(node.reads() for node in nodes))
        arrays = {name: self._array(each, name) for name, each in (stored | constants).items() if name in used}
        narrow = {name: files.narrow_type(context.scope[name] or 0) for name in arrays}
        bits = {name: each[1] for name, each in narrow.items() if each and each[1]}
        if not self._unsupported:  # A node that was refused has no attributes.
            nodes, arrays = repacked(nodes, arrays, bits, {each.name for each in outputs})
        learned = stored.keys() | (arrays.keys() - constants.keys())
        initializers = self.weights.among(arrays, learned, nodes) if self.weights else arrays
        return Graph(
            inputs,
            outputs,
            with_quantized_products(nodes),
            initializers,
            frozenset(used - context.scope.maps[0].keys()),
        )

    def function(
        self, function: FunctionProto, call: NodeProto, defaults: Mapping[str, AttributeProto], outer: _Context
    ) -> Graph:
        arguments = {**defaults, **self._attributes(call, outer)}
        inputs = [ValueInfoProto(name=name) for name in function.input]
        wanted = [ValueInfoProto(name=name) for name, own in zip(function.output, call.output, strict=False) if own]
        context = _Context({**outer.opsets, **_opsets(function.opset_import)}, arguments, depth=outer.depth)
        return self.graph(GraphProto(node=function.node, input=inputs, output=wanted), context)

    def _declaration(self, info: ValueInfoProto) -> Declaration:
        tensor = info.type.tensor_type
        if tensor.elem_type and not files.dtype_of(tensor.elem_type):
            self.refuse(f"a tensor of {files.type_name(tensor.elem_type)}", info.name)
        sizes = (each.dim_value if each.HasField("dim_value") else each.dim_param for each in tensor.shape.dim)
        shape = tuple("" if isinstance(size, int) and size < 0 else size for size in sizes)
        return Declaration(info.name, files.dtype_of(tensor.elem_type), shape if tensor.HasField("shape") else None)

    def _array(self, tensor: TensorProto | onnx.SparseTensorProto, name: str) -> Array:
        element_type = _element_type(tensor)
        if not (files.dtype_of(element_type) or files.narrow_type(element_type)):
            self.refuse(f"a tensor of {files.type_name(element_type)}", name)
            return np.zeros(())
        if isinstance(tensor, TensorProto):
            return files.read_tensor(tensor, name, self._path)
        return files.read_sparse(tensor, name, self._path)

    def _constant(self, node: NodeProto, context: _Context) -> Any:
        given = [*self._attributes(node, context).values()]
        if len(given) != 1 or _kind_of(given[0]) not in _CONSTANT_KINDS:
            raise self._damaged(f"its constant {node.output[0]!r} does not have one tensor as its value")
        value = helper.get_attribute_value(given[0])
        if isinstance(value, TensorProto | onnx.SparseTensorProto):
            return value
        array = np.array(value, {"FLOAT": np.float32, "INT": np.int64}.get(_kind_of(given[0]).rstrip("S"), object))
        return onnx.numpy_helper.from_array(array)

    def _attributes(self, node: NodeProto, context: _Context) -> dict[str, AttributeProto]:
        """Returns a node's attributes, with those that refer to the enclosing function's looked up."""
        pairs = ((x.name, context.arguments.get(x.ref_attr_name) if x.ref_attr_name else x) for x in node.attribute)
        return {name: each for name, each in pairs if each is not None}

    def _node(self, proto: NodeProto, context: _Context) -> Node:
        self._count += 1
        if self._count > MAX_NODES:
            raise ValueError(f"{self._path} has more than {MAX_NODES} nodes, once its functions are inlined")
        inputs, outputs = _trimmed(proto.input), _trimmed(proto.output)
        name = _printable(proto.name or outputs[0] or outputs[-1])
        text = _printable(f"{', '.join(filter(None, outputs))} = {proto.op_type}({', '.join(map(str, inputs))})")
        location = Location(str(self._path), self._count, _scope_of(name) or _printable(proto.op_type), text, node=name)
        if missing := [each for each in inputs if each and each not in context.scope]:
            raise self._damaged(f"its node {name} reads {missing[0]!r}, which nothing before it computes")
        if repeated := [each for each in outputs if each in context.scope.maps[0]]:
            raise self._damaged(f"its value {repeated[0]!r} is defined twice")
        for at, each in enumerate(inputs):
            if files.narrow_type(kind := context.scope.get(each) or 0) and at not in _NARROW_OPERANDS.get(
                proto.op_type, ()
            ):
                self.refuse(f"{proto.op_type} of {files.type_name(kind)}", name)
        node = self._defined(Node(proto.op_type, inputs, outputs, {}, location), proto, context)
        context.scope.update(dict.fromkeys(filter(None, outputs)))
        return node

    def _defined(self, node: Node, proto: NodeProto, context: _Context) -> Node:
        """Gives a node its attributes, or the function that defines it."""
        name, wanted = node.location.node, tuple(filter(None, node.outputs))
        if function := self._functions.get((proto.domain, proto.op_type, proto.overload)):
            body = self.function(function, proto, {each.name: each for each in function.attribute_proto}, context)
            if len(body.outputs) < len(wanted):
                raise self._damaged(f"its node {name} has more outputs than its function")
            return replace(node, op_type="", outputs=wanted, definition=LocalFunction(body))
        given, opset = self._attributes(proto, context), context.opsets.get("", 0)
        try:
            schema = (
                SCHEMAS.get((proto.domain, proto.op_type))
                if _domain(proto.domain)
                else get_schema(proto.op_type, opset)
            )
        except (SchemaError, TypeError):
            schema = None
        rule = RULES.get(proto.op_type)
        if schema is None or not (rule or _function_versions(schema, opset)):
            self.refuse(f"{_domain(proto.domain)}.{proto.op_type}".lstrip("."), name)
        elif not (rule.since if rule else 1) <= opset <= LATEST_OPSET:
            self.refuse(f"{proto.op_type} of opset {opset}", name)
        else:
            self._check_against(schema, node, given)
            if rule:
                return replace(node, attributes=self._arguments(rule, schema, node, given, context))
            resolved = NodeProto(op_type=proto.op_type, input=node.inputs, output=node.outputs)
            for key, each in given.items():
                resolved.attribute.append(each)
                resolved.attribute[-1].name = key
            return replace(
                node, outputs=wanted, definition=_StandardFunction(resolved.SerializeToString(), opset, self._path)
            )
        for each in given.values():  # What its subgraphs lack is reported too.
            if each.type == AttributeProto.GRAPH:
                self.graph(each.g, context)
        return node

    def _check_against(self, schema: Any, node: Node, given: Mapping[str, AttributeProto]) -> None:
        where = f"its node {node.location.node} ({node.op_type})"
        needed = [at for at, each in enumerate(schema.inputs) if each.option == OpSchema.FormalParameterOption.Single]
        if len(node.inputs) > schema.max_input or any(at >= len(node.inputs) or not node.inputs[at] for at in needed):
            raise self._damaged(f"{where} has the wrong number of inputs")
        for name, each in schema.attributes.items():
            if (each.required and name not in given) or (name in given and _kind_of(given[name]) != each.type.name):
                raise self._damaged(f"{where} lacks its attribute `{name}`, or has one of another type")

    def _arguments(
        self, rule: Rule, schema: OpSchema, node: Node, given: Mapping[str, AttributeProto], context: _Context
    ) -> dict[str, Any]:
        defaults, arguments = _defaults(schema), dict[str, Any]()
        for name, each in {**defaults, **given}.items():
            if name in schema.attributes and name in rule.keywords:
                arguments[name] = self._decoded(each, node, context)
            elif name not in rule.ignores and not str(name).startswith("_"):
                if name not in defaults or helper.get_attribute_value(each) != helper.get_attribute_value(
                    defaults[name]
                ):
                    self.refuse(f"{node.op_type} with the attribute `{name}`", node.location.node)
        if node.op_type == "QuantizeLinear":
            zero_point = context.scope.get(node.inputs[2]) if node.inputs[2:] else None
            if narrow := files.narrow_type(kind := zero_point or arguments.get("output_dtype", 0)):
                arguments["bits"] = narrow[1]
                arguments["output_dtype"] = helper.np_dtype_to_tensor_dtype(narrow[0].numpy) if narrow[1] else kind
        for name in arguments.keys() & _TYPE_ATTRIBUTES:
            kind, arguments[name] = arguments[name], files.dtype_of(arguments[name])
            if (kind or name == "to") and arguments[name] is None:
                self.refuse(f"{node.op_type} to {files.type_name(kind)}", node.location.node)
        facts = {"opset": schema.since_version, "outputs": len(node.outputs)}
        return arguments | {name: fact for name, fact in facts.items() if name in rule.keywords}

    def _decoded(self, attribute: AttributeProto, node: Node, context: _Context) -> Any:
        def decoded(value: Any) -> Any:
            if isinstance(value, GraphProto):
                return self.graph(value, context)
            if isinstance(value, TensorProto):
                return self._array(value, node.location.node)
            if isinstance(value, list):
                return tuple(map(decoded, value))
            return value.decode(errors="replace") if isinstance(value, bytes) else value

        return decoded(helper.get_attribute_value(attribute))


def _kind_of(attribute: AttributeProto) -> str:
    return str(AttributeProto.AttributeType.Name(attribute.type))


def _element_type(tensor: TensorProto | onnx.SparseTensorProto) -> int:
    return int(tensor.data_type if isinstance(tensor, TensorProto) else tensor.values.data_type)


def _is_constant(node: NodeProto) -> bool:
    return node.op_type == "Constant" and not _domain(node.domain)


def _trimmed(names: Sequence[str]) -> tuple[str, ...]:
    return tuple(names[: max((at + 1 for at, name in enumerate(names) if name), default=0)])


def _scope_of(name: str) -> str:
    """Returns the layer in a name such as "/encoder/layer.0/dense/MatMul". Kernels are named after it."""
    return re.sub(r"/+", ".", name.rpartition("/")[0]).strip(".")


def _live_nodes(graph: GraphProto) -> list[NodeProto]:
    """Returns the nodes that the outputs depend on, each after those that it reads.

    Tools that edit a graph, such as converters to float16, append their nodes out of order.
    """
    producers = defaultdict[str, list[int]](list)
    for at, node in enumerate(graph.node):
        for name in filter(None, node.output):
            producers[name].append(at)

    def producers_of(names: Iterable[str]) -> list[int]:
        return [at for name in names for at in producers.get(name, ())]

    sources: dict[int, list[int]] = {}
    pending = producers_of(each.name for each in graph.output)
    while pending:
        if (at := pending.pop()) not in sources:
            sources[at] = producers_of(_names_read(graph.node[at]))
            pending += sources[at]
    # A depth-first walk keeps the file's order where that is sound. A cycle shows later, as a read of an unknown name.
    entered, ordered, pending = set[int](), dict[int, None](), sorted(sources, reverse=True)
    while pending:
        if (at := pending[-1]) in entered:
            ordered[pending.pop()] = None
        else:
            entered.add(at)
            pending += (each for each in sources[at] if each not in entered)
    return [graph.node[at] for at in ordered]


def _names_read(node: NodeProto) -> Iterable[str]:
    """Yields a node's inputs, and the names that its subgraphs take from around them."""
    yield from node.input
    for graph in (each.g for each in node.attribute if each.HasField("g")):
        own = {each.name for each in graph.input} | {each.name for each in graph.initializer}
        own.update(name for each in graph.node for name in each.output)
        read = (*(each.name for each in graph.output), *(name for each in graph.node for name in _names_read(each)))
        yield from (name for name in read if name not in own)
