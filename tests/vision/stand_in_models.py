"""Small ONNX models with chosen ports, whose outputs are constants."""

import numpy as np
import onnx
import onnxruntime


def constant_model(shape, outputs, dtype="float32", extra_inputs=(), **metadata):
    """The bytes of a model with the input `images`. `outputs` maps each name to an array, or to a shape of zeros."""

    def port(name, dtype, shape):
        return onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)

    arrays = {name: np.zeros(x, np.float32) if isinstance(x, tuple) else x for name, x in outputs.items()}
    graph = onnx.helper.make_graph(
        [
            onnx.helper.make_node("Constant", [], [name], value=onnx.numpy_helper.from_array(arrays[name]))
            for name in arrays
        ],
        "constants",
        [port("images", dtype, shape), *(port(name, "int64", sides) for name, sides in extra_inputs)],
        [port(name, array.dtype, array.shape) for name, array in arrays.items()],
    )
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 21)], ir_version=10)
    onnx.helper.set_model_props(model, metadata)
    return model.SerializeToString()


def session_of(model):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    return onnxruntime.InferenceSession(model, options)
