"""The operations of the IR, each with all its rules, and the NumPy interpreter.

Rules refer to each other in circles (the transpose of a broadcast is a sum, and the reverse), so the modules
reach one another through this namespace, as `p.name`, when a rule runs.
"""

from mscc.primitives.base import REGISTRY, Axes, Derivatives, Primitive, known_data
from mscc.primitives.control import FLAG, INDEX, NO_LIMIT, Call, GradientRule, branch, call, cond, custom_gradient, effectful_call, loop, repeat, retype
from mscc.primitives.effects import Action, Effect, callback, fail, require, show
from mscc.primitives.elementwise import Elementwise, absolute, acos, add, asin, atan, atan2, bitwise_and, bitwise_not, bitwise_or, bitwise_xor, cast, ceil, cos, cosh, divide, equal, erf, erfc, exp, expm1, floor, floor_divide, fmod, less, less_equal, log, log1p, logical_and, logical_not, logical_or, logical_xor, maximum, minimum, multiply, negative, not_equal, power, relu, remainder, round_even, select, shift_left, shift_right, sigmoid, sign, sin, sinh, sqrt, subtract, tan, tanh, trunc, trunc_divide
from mscc.primitives.indexing import accumulate, concat, gather, scatter, write_slice
from mscc.primitives.interpreter import run_function
from mscc.primitives.reductions import Reduction, matmul, reduce_all, reduce_any, reduce_max, reduce_min, reduce_prod, reduce_sum, swap_last
from mscc.primitives.routines import Routine, running_sum, sort_order, true_positions, wrap_index
from mscc.primitives.sizes import as_dim, dim_value
from mscc.primitives.sources import constant, full, identity, iota, literal, or_zeros, positions, scalar, stop_gradient, uniform_value, zeros
from mscc.primitives.strides import Strided
from mscc.primitives.views import View, broadcast, broadcast_to, flip, inverse_permutation, move_axis, permute, repeat_along, repeat_leading, reshape, slice_axis, strided_slice

__all__ = ['Action', 'Axes', 'Call', 'Derivatives', 'Effect', 'Elementwise', 'FLAG', 'INDEX', 'NO_LIMIT', 'Primitive', 'REGISTRY', 'Reduction', 'Routine', 'Strided', 'View', 'absolute', 'accumulate', 'acos', 'add', 'as_dim', 'asin', 'atan', 'atan2', 'bitwise_and', 'bitwise_not', 'bitwise_or', 'bitwise_xor', 'branch', 'broadcast', 'broadcast_to', 'call', 'callback', 'cast', 'ceil', 'concat', 'cond', 'custom_gradient', 'GradientRule', 'constant', 'cos', 'cosh', 'dim_value', 'divide', 'effectful_call', 'equal', 'erf', 'erfc', 'exp', 'expm1', 'fail', 'flip', 'floor', 'floor_divide', 'fmod', 'full', 'gather', 'identity', 'inverse_permutation', 'iota', 'known_data', 'less', 'less_equal', 'literal', 'log', 'log1p', 'logical_and', 'logical_not', 'logical_or', 'logical_xor', 'loop', 'matmul', 'maximum', 'minimum', 'move_axis', 'multiply', 'negative', 'not_equal', 'or_zeros', 'permute', 'positions', 'power', 'reduce_all', 'reduce_any', 'reduce_max', 'reduce_min', 'reduce_prod', 'reduce_sum', 'relu', 'remainder', 'repeat', 'repeat_along', 'repeat_leading', 'require', 'reshape', 'retype', 'round_even', 'run_function', 'running_sum', 'scalar', 'scatter', 'select', 'shift_left', 'shift_right', 'show', 'sigmoid', 'sign', 'sin', 'sinh', 'slice_axis', 'sort_order', 'sqrt', 'stop_gradient', 'strided_slice', 'subtract', 'swap_last', 'tan', 'tanh', 'true_positions', 'trunc', 'trunc_divide', 'uniform_value', 'wrap_index', 'write_slice', 'zeros']
