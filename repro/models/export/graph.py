"""Writing an ONNX graph as formulas. Only this module needs the ``onnx`` package."""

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

    An operand is such a name, a number or a matrix. All arithmetic is in float64, since a kernel's
    coefficients are large and cancel.
    """

    def __init__(self) -> None:
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._bytes = 0
        self.rows = self.cast("X", np.float64)

    def __getattr__(self, operator: str) -> Any:
        def node(*operands: Any, **attributes: Any) -> str:
            names = [each if isinstance(each, str) else self._constant(each) for each in operands]
            result = f"{operator}_{len(self._nodes)}"
            self._nodes.append(helper.make_node(operator, names, [result], **attributes))
            return result

        return node

    def cast(self, value: str, dtype: Any) -> str:
        return self.Cast(value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def squared_lengths(self, rows: str) -> str:
        return self.ReduceSumSquare(rows, axes=[1])

    def shifted(self, rows: str, center: np.ndarray | None) -> str:
        return rows if center is None else self.Sub(rows, center)

    def manhattan(self, rows: str, others: Any) -> str:
        """ℓ1 distances, summed column by column so that only one matrix of them is held."""
        own = [f"{name}_{len(self._nodes)}" for name in ("sum", "x", "y", "move", "size", "next")]
        steps = [
            ("Sub", own[1:3], own[3:4]),
            ("Abs", own[3:4], own[4:5]),
            ("Add", own[::4], own[5:]),
        ]
        values = [helper.make_tensor_value_info(name, TensorProto.DOUBLE, None) for name in own]
        body = helper.make_graph(
            [helper.make_node(*s) for s in steps], "column", values[:3], values[5:]
        )
        zeros = self.MatMul(self.squared_lengths(rows), np.zeros((1, others.shape[0])))
        columns = self.Unsqueeze(self.Transpose(rows), self.Constant(value_ints=[2]))
        return self.Scan(zeros, columns, others.T, body=body, num_scan_inputs=2)

    def _constant(self, value: Any) -> str:
        """Float32 is stored as it is, and widened when the model is loaded."""
        narrow = getattr(value, "dtype", None) == np.float32
        self._bytes += int(np.prod(np.shape(value))) * (4 if narrow else 8)
        if self._bytes > _MOST_BYTES:
            raise ValueError(
                "cannot export this model: its dense arrays exceed ONNX's limit of 2 GB; fit it "
                "with fewer columns, or with representation='nystroem' and a smaller n_features"
            )
        array = np.asarray(dense(value), np.float32 if narrow else np.float64)
        name = f"constant_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(array, name))
        return self.cast(name, np.float64) if narrow else name

    def model(
        self, embedding: str, widths: tuple[int, int], metadata: dict[str, str]
    ) -> ModelProto:
        last = helper.make_node("Cast", [embedding], ["embedding"], to=TensorProto.FLOAT)
        ends = (
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["rows", size])]
            for name, size in zip(("X", "embedding"), widths, strict=True)
        )
        model = helper.make_model(
            helper.make_graph([*self._nodes, last], "embedding", *ends, self._constants),
            opset_imports=[helper.make_opsetid("", _OPSET)],
            ir_version=_IR_VERSION,
            producer_name="orthokern",
            producer_version=__version__,
        )
        helper.set_model_props(model, metadata)
        return model
