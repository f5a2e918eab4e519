"""Writing an ONNX graph as formulas. Only this module needs the ``onnx`` package."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

try:
    from onnx import ModelProto, TensorProto, helper, numpy_helper
except ImportError as error:
    raise ImportError(
        "exporting to ONNX needs the `onnx` extra: pip install '.[onnx]' in a clone"
    ) from error

from repro._version import __version__
from repro.core.features.kernels import dense

_OPSET, _IR_VERSION = 13, 7  # old enough for any runtime that is still in use
_MOST_BYTES = 2 * 10**9  # of a protobuf message


class Graph:
    """``graph.Add(a, b)`` adds that operator, and returns the name of its result.

    An operand is such a name, a number or an array. All arithmetic is in float64, since a kernel's
    coefficients are large and cancel.
    """

    def __init__(self, outer: "Graph | None" = None) -> None:
        self._root: Graph = self if outer is None else outer._root
        self._nodes: list[Any] = []
        if outer is None:
            self._numbers = itertools.count()
            self._constants: list[Any] = []
            self._stored: dict[int, tuple[Any, str]] = {}  # by id, so each is kept alive
            self._bytes = 0
            self.origin: np.ndarray | None = None  # the first centre that rows are shifted by
            self.rows = self.cast("X", np.float64)

    def __getattr__(self, operator: str) -> Any:
        def node(*operands: Any, **attributes: Any) -> str:
            names = [each if isinstance(each, str) else self.constant(each) for each in operands]
            result = self._name(operator)
            self._nodes.append(helper.make_node(operator, names, [result], **attributes))
            return result

        return node

    def cast(self, value: str, dtype: Any) -> str:
        return self.Cast(value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def squared_lengths(self, rows: str) -> str:
        return self.ReduceSumSquare(rows, axes=[1])

    def shifted(self, rows: str, center: np.ndarray | None) -> str:
        if self._root.origin is None:
            self._root.origin = center
        return rows if center is None else self.Sub(rows, center)

    def manhattan(self, rows: str, others: Any) -> str:
        """ℓ1 distances to an array's rows, summed by column so that only one matrix is held."""
        zeros = self.MatMul(self.squared_lengths(rows), np.zeros((1, others.shape[0])))
        columns = self.Unsqueeze(self.Transpose(rows), np.array([2]))
        body = self._body(lambda sub, total, x, y: sub.Add(total, sub.Abs(sub.Sub(x, y))), 3)
        return self.Scan(zeros, columns, others.T, body=body, num_scan_inputs=2)

    def smallest(self, values: str, k: int) -> tuple[str, str]:
        """The k least values along the last axis, least first, and their indices."""
        operands, results = [values, self.constant(np.array([k]))], [*map(self._name, ("k", "at"))]
        self._nodes.append(helper.make_node("TopK", operands, results, largest=0))
        return results[0], results[1]

    def for_each_row(self, body: Callable[..., str], *matrices: Any) -> str:
        """The stacked results of ``body(graph, *a row of each)``, which may use outer names."""
        loop = self._body(body, len(matrices))
        return self.Scan(*matrices, body=loop, num_scan_inputs=len(matrices))

    def constant(self, value: Any) -> str:
        """Integer arrays are int64. Float32 is stored as it is, and widened when it is loaded."""
        root = self._root
        if id(value) not in root._stored:
            given = getattr(value, "dtype", np.dtype(float))
            whole = given.kind in "iu" and isinstance(value, np.ndarray)
            dtype = np.dtype(np.int64 if whole else given if given == np.float32 else float)
            root._bytes += math.prod(np.shape(value)) * dtype.itemsize
            if root._bytes > _MOST_BYTES:
                raise ValueError(
                    "cannot export this model: its dense arrays exceed ONNX's limit of 2 GB; fit "
                    "it with fewer columns, or with representation='nystroem' and a smaller "
                    "n_features"
                )
            name = self._name("constant")
            root._constants.append(numpy_helper.from_array(np.asarray(dense(value), dtype), name))
            root._stored[id(value)] = value, root.cast(name, float) if dtype == np.float32 else name
        return root._stored[id(value)][1]

    def _name(self, kind: str) -> str:
        return f"{kind}_{next(self._root._numbers)}"

    def _body(self, build: Callable[..., str], count: int) -> Any:
        """A graph inside this one. ONNX infers the types of its ends."""
        inner, names = Graph(self), [self._name("row") for _ in range(count)]
        result = inner.Identity(build(inner, *names))
        ends = ([*map(helper.make_empty_tensor_value_info, each)] for each in (names, [result]))
        return helper.make_graph(inner._nodes, self._name("loop"), *ends)

    def model(
        self, embedding: str, widths: tuple[int, int], dtype: np.dtype, metadata: dict[str, str]
    ) -> ModelProto:
        """``dtype`` is that of the rows. The embedding is float32."""
        last = helper.make_node("Cast", [embedding], ["embedding"], to=TensorProto.FLOAT)
        given = helper.np_dtype_to_tensor_dtype(dtype)
        rows = helper.make_tensor_value_info("X", given, ["rows", widths[0]])
        result = helper.make_tensor_value_info("embedding", TensorProto.FLOAT, ["rows", widths[1]])
        model = helper.make_model(
            helper.make_graph([*self._nodes, last], "embedding", [rows], [result], self._constants),
            opset_imports=[helper.make_opsetid("", _OPSET)],
            ir_version=_IR_VERSION,
            producer_name="orthokern",
            producer_version=__version__,
        )
        helper.set_model_props(model, metadata)
        return model
