"""TensorFlow as an oracle: eager, one op at a time, on one CPU thread."""

from nnconform.graph.formats.tensorflow.writer import evaluate
from nnconform.graph.model import Array, Case, Tensors
from nnconform.oracles.tensorflow_library import Tensor, load


def version() -> str:
    return load().version


def run(case: Case) -> list[list[Array]]:
    with load() as eager:

        def tensors(arrays: Tensors) -> dict[str, Tensor]:
            return {name: eager.tensor(array) for name, array in arrays.items()}

        constants = tensors(case.graph.constants)
        runs = [evaluate(eager.execute, case.graph, constants | tensors(inputs)) for inputs in case.runs]
        return [[eager.array(output) for output in outputs] for outputs in runs]
