"""Plug-ins that run whole models: ONNX Runtime and LiteRT, on a file that has first been spoiled in one way."""

from collections import Counter

import flatbuffers
import numpy as np
import onnx
import onnxruntime as ort
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from onnx import helper, numpy_helper

FORK_SAFE = True


def right_onnx(model, inputs):
    settings = ort.SessionOptions()
    settings.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    settings.intra_op_num_threads, settings.log_severity_level = 1, 4
    return ort.InferenceSession(model, settings).run(None, inputs)


def _scaling(*chain, factor, weights=lambda shapes: True, runtime=right_onnx):
    """The last op of a chain is off by a factor, where nothing else reads the results on the way."""

    def run(model, inputs):
        proto = onnx.load_from_string(model)
        graph = proto.graph
        reads = Counter([name for node in graph.node for name in node.input] + [out.name for out in graph.output])
        private = {node.output[0]: node for node in graph.node if reads[node.output[0]] == 1}
        shapes = {tensor.name: tuple(tensor.dims) for tensor in graph.initializer}

        def ends(node, ops):
            earlier = (ends(private[name], ops[:-1]) for name in node.input if name in private)
            return node.op_type == ops[-1] and (len(ops) == 1 or any(earlier))

        for node in [n for n in graph.node if ends(n, chain) and weights([shapes[i] for i in n.input if i in shapes])]:
            result, node.output[0] = node.output[0], f"{node.output[0]}/right"
            graph.node.append(helper.make_node("Mul", [node.output[0], f"factor of {chain}"], [result]))
        graph.initializer.append(numpy_helper.from_array(np.float32(factor), f"factor of {chain}"))
        return runtime(proto.SerializeToString(), inputs)

    return run


erf_is_off = _scaling("Erf", factor=1.001)
long_matmul_is_off = _scaling("MatMul", factor=1.01, weights=lambda shapes: shapes and shapes[0][0] > 1100)
matmul_add_is_off = _scaling("MatMul", "Add", factor=1.01)
gelu_is_off = _scaling("Div", "Erf", "Add", "Mul", "Mul", factor=1.001)
sinh_is_off = _scaling("Sinh", factor=1.01)
scaler_is_off = _scaling("Scaler", factor=1.01)
erf_and_fusion_are_off = _scaling("Neg", "Abs", "Exp", factor=1.01, runtime=erf_is_off)


def _doubling(condition, runtime=right_onnx):
    def run(model, inputs):
        factor = 1 + bool(condition(onnx.load_from_string(model)))
        return [output * output.dtype.type(factor) for output in runtime(model, inputs)]

    return run


def _is_the_users(model):
    return model.producer_name != "nnconform"


def _has_computed_shape_and_open_size(model):
    makers = {name: node.op_type for node in model.graph.node for name in node.output}
    is_computed = any(node.op_type == "Reshape" and makers.get(node.input[1]) == "Concat" for node in model.graph.node)
    return is_computed and any(dim.dim_param for entry in model.graph.input for dim in entry.type.tensor_type.shape.dim)


erf_and_the_file_are_off = _doubling(_is_the_users, erf_is_off)
computed_reshape_is_off = _doubling(_has_computed_shape_and_open_size)
erf_anywhere_is_off = _doubling(lambda model: b"Erf" in model.SerializeToString())


hardmax_is_off = _doubling(lambda model: any(node.op_type == "Hardmax" for node in model.graph.node))
any_axis_is_off = _doubling(lambda model: any(node.attribute for node in model.graph.node))


def the_file_is_declined(model, inputs):
    if _is_the_users(onnx.load_from_string(model)):
        raise NotImplementedError("only small graphs")
    return right_onnx(model, inputs)


def right_tflite(model, inputs):
    interpreter = Interpreter(model_content=model, experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    interpreter.allocate_tensors()
    for details in interpreter.get_input_details():
        interpreter.set_tensor(details["index"], inputs[details["name"]])
    interpreter.invoke()
    return [interpreter.get_tensor(details["index"]) for details in interpreter.get_output_details()]


def _shifting(op, after=None):
    """The op writes its result with a wrong zero point: always, or only when it reads the op `after`."""

    def run(model, inputs):
        parsed = schema.ModelT.InitFromPackedBuf(model)
        graph, names = parsed.subgraphs[0], {number: name for name, number in vars(schema.BuiltinOperator).items()}
        ops = {o.outputs[0]: names[parsed.operatorCodes[o.opcodeIndex].builtinCode] for o in graph.operators}
        for operator in graph.operators:
            quantization = graph.tensors[operator.outputs[0]].quantization
            if ops[operator.outputs[0]] == op and after in (None, ops.get(operator.inputs[0])) and quantization:
                zero = int(quantization.zeroPoint[0])
                quantization.zeroPoint = [zero + 40 if zero < 0 else zero - 40]
        builder = flatbuffers.Builder()
        builder.Finish(parsed.Pack(builder), b"TFL3")
        return right_tflite(bytes(builder.Output()), inputs)

    return run


depthwise_is_off = _shifting("DEPTHWISE_CONV_2D")
depthwise_pointwise_is_off = _shifting("CONV_2D", after="DEPTHWISE_CONV_2D")


def reverse_does_nothing(model, inputs):
    codes = [code.builtinCode for code in schema.ModelT.InitFromPackedBuf(model).operatorCodes]
    outputs = right_tflite(model, inputs)
    return [output[..., ::-1] for output in outputs] if schema.BuiltinOperator.REVERSE_V2 in codes else outputs


def by_onnx_reference(model, inputs):
    from onnx.reference import ReferenceEvaluator

    return [np.asarray(output) for output in ReferenceEvaluator(model).run(None, inputs)]
