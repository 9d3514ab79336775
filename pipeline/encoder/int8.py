"""Rounding a graph's matrix products to eight bits, with fixed scales, so that no text affects another."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import openvino
from openvino import opset13 as ops

from pipeline.encoder.compiled import load_graph

_HEADROOM = 1.15  # for values beyond those that calibration met
_USUAL_SHARE = 0.99  # of the channels


def quantise(graph: openvino.Model, samples: Iterable[tuple[Sequence[np.ndarray], np.ndarray]]) -> None:
    """In place. Each sample is the graph's inputs, and which of their cells are not padding."""
    products = defaultdict(list)  # by input, which query, key and value have in common
    # The last product is the heads. They cost nothing, and stay exact.
    for node in [node for node in graph.get_ordered_ops() if _is_linear_layer(node)][:-1]:
        products[node.input_value(0)].append(node)
    observer = load_graph(openvino.Model(list(products), graph.get_parameters()), 1)
    seen = [[values[filled] for values in observer(inputs).to_tuple()] for inputs, filled in samples]
    for (source, nodes), *parts in zip(products.items(), *seen, strict=True):
        values = np.concatenate(parts)
        low, step = _grid(values)
        scaled = ops.add(ops.multiply(source, _constant(1 / step)), _constant(-low / step))
        bounds = [_constant(bound) for bound in (0, 255, 0, 255)]
        rounded = ops.fake_quantize(scaled, *bounds, levels=256)
        means = values.mean(0), ((values - low) / step).round().mean(0)
        for node in nodes:
            _round_weights(node, rounded, step, *means)
    graph.validate_nodes_and_infer_types()


def _is_linear_layer(node: Any) -> bool:
    return (
        node.get_type_name() == "MatMul"
        and node.get_attributes()["transpose_b"]
        and node.input_value(0).get_partial_shape().rank == 3
        and node.input_value(1).get_node().get_type_name() == "Constant"
        and node.input_value(1).get_partial_shape().rank == 2
    )


def _grid(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each channel's lowest value, and its step.

    A few channels reach far beyond the rest, and one grid for all would blur the rest. A tight grid for each
    would blur the weights, which take up the steps. So the few have their own, and the rest have one in common.
    """
    centre = values.mean(0)
    reaches = np.maximum([centre - values.min(0), values.max(0) - centre], 1e-6)
    below, above = _HEADROOM * np.maximum(reaches, np.quantile(reaches, _USUAL_SHARE, axis=1, keepdims=True))
    return centre - below, (below + above) / 255


def _round_weights(node: Any, rounded: Any, step: np.ndarray, mean: np.ndarray, rounded_mean: np.ndarray) -> None:
    """An added term makes up for the grid's offset, and for the mean error of both roundings."""
    exact = node.input_value(1).get_node().data.astype(np.float64)
    scale = np.maximum(np.abs(exact * step).max(1, keepdims=True), 1e-12) / 127
    whole = (exact * step / scale).round()
    weights = ops.multiply(ops.convert(ops.constant(whole.astype(np.int8)), "f32"), scale.astype(np.float32))
    product = ops.matmul(rounded, weights, False, True)
    corrected = ops.add(product, _constant(exact @ mean - (whole * scale) @ rounded_mean))
    node.output(0).replace(corrected.output(0))


def _constant(values: Any) -> Any:
    return ops.constant(np.asarray(values, np.float32).reshape(1, 1, -1))
