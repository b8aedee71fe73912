"""DETR's layers as ONNX nodes: a ResNet-50, a transformer and two heads (Carion et al., 2020)."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

RESNET = "model.backbone.conv_encoder.model"
RESNET_BLOCKS = (3, 4, 6, 3)
POSITION_TEMPERATURE = 10_000


class Network:
    """Each method adds nodes and returns the name of its result. `name` is a prefix of the weights' keys."""

    def __init__(self, weights: Mapping[str, np.ndarray], config: Mapping[str, Any]) -> None:
        self.weights = weights
        self.config = config
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def op(self, op_type: str, *inputs: str | np.ndarray, output: str = "", **attributes: object) -> str:
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        output = output or f"{op_type}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, names, [output], **attributes))
        return output

    def constant(self, value: np.ndarray) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value), f"constant_{len(self.constants)}"))
        return self.constants[-1].name

    def parameters(self, name: str, keys: tuple[str, ...] = ("weight", "bias")) -> list[np.ndarray]:
        return [self.weights[f"{name}.{key}"] for key in keys]

    def conv_norm(self, x: str, conv: str, norm: str, stride: int = 1) -> str:
        kernel = self.weights[f"{conv}.weight"]
        x = self.op("Conv", x, kernel, strides=[stride] * 2, pads=[kernel.shape[-1] // 2] * 4)
        statistics = self.parameters(norm, ("weight", "bias", "running_mean", "running_var"))
        return self.op("BatchNormalization", x, *statistics)

    def bottleneck(self, x: str, name: str, stride: int) -> str:
        y = self.op("Relu", self.conv_norm(x, f"{name}.conv1", f"{name}.bn1"))
        y = self.op("Relu", self.conv_norm(y, f"{name}.conv2", f"{name}.bn2", stride))
        y = self.conv_norm(y, f"{name}.conv3", f"{name}.bn3")
        if f"{name}.downsample.0.weight" in self.weights:
            x = self.conv_norm(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return self.op("Relu", self.op("Add", x, y))

    def backbone(self, pixels: str) -> str:
        x = self.op("Relu", self.conv_norm(pixels, f"{RESNET}.conv1", f"{RESNET}.bn1", stride=2))
        x = self.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        for stage, blocks in enumerate(RESNET_BLOCKS, start=1):
            for block in range(blocks):
                x = self.bottleneck(x, f"{RESNET}.layer{stage}.{block}", stride=2 if stage > 1 and block == 0 else 1)
        return self.op("Conv", x, *self.parameters("model.input_projection"))

    def positions(self, features: str) -> str:
        """For each cell, the sines and cosines of its row and then of its column: [cells, d_model]."""
        channel = np.arange(self.config["d_model"] // 2)
        frequency = np.float32(2 * math.pi / POSITION_TEMPERATURE ** (channel // 2 * 2 / len(channel)))
        phase = np.float32(channel % 2 * math.pi / 2)  # Odd channels are cosines.
        grid = self.op("Concat", self.op("Shape", features, start=2), np.int64([1]), axis=0)
        ones = self.op("Expand", np.float32(1), grid)
        halves = []
        for axis in (0, 1):
            ordinal = self.op("CumSum", ones, np.int64(axis))
            fraction = self.op("Div", ordinal, self.op("ReduceSum", ones, np.int64([axis])))
            halves.append(self.op("Sin", self.op("Add", self.op("Mul", fraction, frequency), phase)))
        return self.op("Flatten", self.op("Concat", *halves, axis=2), axis=2)

    def linear(self, x: str, name: str) -> str:
        weight, bias = self.parameters(name)
        return self.op("Add", self.op("MatMul", x, weight.T), bias)

    def layer_norm(self, x: str, name: str) -> str:
        return self.op("LayerNormalization", x, *self.parameters(name))

    def attend(self, x: str, x_positions: str, source: str, source_positions: str, name: str) -> str:
        """Attention, residual and norm. Positions go into the queries and the keys, but not the values."""
        heads = self.config["encoder_attention_heads"]
        head_size = self.config["d_model"] // heads

        def split_heads(tokens: str, projection: str, order: list[int]) -> str:
            split = self.op("Reshape", self.linear(tokens, f"{name}.{projection}"), np.int64([0, 0, heads, head_size]))
            return self.op("Transpose", split, perm=order)

        queries = split_heads(self.op("Add", x, x_positions), "q_proj", [0, 2, 1, 3])
        keys = split_heads(self.op("Add", source, source_positions), "k_proj", [0, 2, 3, 1])
        values = split_heads(source, "v_proj", [0, 2, 1, 3])
        scores = self.op("MatMul", self.op("Mul", queries, np.float32(head_size**-0.5)), keys)
        mixed = self.op("MatMul", self.op("Softmax", scores), values)
        merged = self.op("Reshape", self.op("Transpose", mixed, perm=[0, 2, 1, 3]), np.int64([0, 0, -1]))
        return self.layer_norm(self.op("Add", x, self.linear(merged, f"{name}.out_proj")), f"{name}_layer_norm")

    def feed_forward(self, x: str, name: str) -> str:
        y = self.linear(self.op("Relu", self.linear(x, f"{name}.fc1")), f"{name}.fc2")
        return self.layer_norm(self.op("Add", x, y), f"{name}.final_layer_norm")

    def encoder(self, features: str, positions: str) -> str:
        x = self.op("Transpose", self.op("Reshape", features, np.int64([0, 0, -1])), perm=[0, 2, 1])
        for layer in range(self.config["encoder_layers"]):
            name = f"model.encoder.layers.{layer}"
            x = self.feed_forward(self.attend(x, positions, x, positions, f"{name}.self_attn"), name)
        return x

    def decoder(self, memory: str, positions: str) -> str:
        embeddings = self.weights["model.query_position_embeddings.weight"][None]
        queries, x = self.constant(embeddings), self.constant(np.zeros_like(embeddings))
        for layer in range(self.config["decoder_layers"]):
            name = f"model.decoder.layers.{layer}"
            x = self.attend(x, queries, x, queries, f"{name}.self_attn")
            x = self.attend(x, queries, memory, positions, f"{name}.encoder_attn")
            x = self.feed_forward(x, name)
        return self.layer_norm(x, "model.decoder.layernorm")

    def heads(self, x: str) -> None:
        self.op("Identity", self.linear(x, "class_labels_classifier"), output="logits")
        for layer in (0, 1):
            x = self.op("Relu", self.linear(x, f"bbox_predictor.layers.{layer}"))
        self.op("Sigmoid", self.linear(x, "bbox_predictor.layers.2"), output="pred_boxes")


def build_model(weights: Mapping[str, np.ndarray], config: Mapping[str, Any]) -> onnx.ModelProto:
    network = Network(weights, config)
    features = network.backbone("pixel_values")
    positions = network.positions(features)
    network.heads(network.decoder(network.encoder(features, positions), positions))

    def port(name: str, *shape: int | str) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", *shape])

    queries, classes = config["num_queries"], len(config["id2label"])
    inputs = [port("pixel_values", 3, "height", "width")]
    outputs = [port("logits", queries, classes + 1), port("pred_boxes", queries, 4)]
    graph = helper.make_graph(network.nodes, "detr-resnet-50", inputs, outputs, network.constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
