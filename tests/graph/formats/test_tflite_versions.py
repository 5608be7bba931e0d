"""Operator versions, held against the code with which the installed TensorFlow sets them."""

import ctypes
import importlib.util
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from cases import counting, lone
from model_files import edited_tflite

from nnconform.backends.litert.adapter import load
from nnconform.generators.space import space_of
from nnconform.generators.strategies import draw_batch
from nnconform.generators.suite.groups import fixed_cases
from nnconform.graph.formats.tflite.writer import Inexpressible, to_tflite
from nnconform.graph.validity import defect_name

CODES = {number: name for name, number in vars(schema.BuiltinOperator).items() if name.isupper()}
WINDOW = {"strides": (1, 1), "pads": (0, 0, 0, 0), "layout": "NHWC"}
IMAGE = counting(1, 3, 3, 2)


def versions(data):
    model = schema.Model.GetRootAs(data)
    codes = map(model.OperatorCodes, range(model.OperatorCodesLength()))
    return {CODES[code.BuiltinCode()]: code.Version() for code in codes}


@cache
def update_versions():
    library = Path(importlib.util.find_spec("tensorflow").origin).with_name("libtensorflow_cc.so.2")
    if not library.exists():
        pytest.skip("needs TensorFlow's wheel for Linux")
    return ctypes.CDLL(library)["_ZN6tflite15UpdateOpVersionEPh"]


def as_the_converter_writes(data):
    def forget(model):
        for code in model.operatorCodes:
            code.version = 0  # It only ever raises a version.

    buffer = ctypes.create_string_buffer(edited_tflite(data, forget))
    update_versions()(buffer)
    return buffer.raw


@cache
def models():
    cases = [entry.build() for entry in fixed_cases() if entry.group == "pairwise"]
    cases += [case for case in draw_batch(space_of(None, None, None), 1, 0, 1000) if not defect_name(case.graph)]
    cases += [lone("Transpose", np.zeros((1,) * 6, np.float32), perm=(5, 4, 3, 2, 1, 0))]
    cases += draw_batch(space_of(["QuantizeLinear", "DequantizeLinear"], None, (1, 1)), 1, 0, 150)
    found = []
    for case in cases:
        try:
            found.append(to_tflite(case.graph))
        except Inexpressible:
            continue
    return found


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        (lone("DepthwiseConv", IMAGE, counting(1, 2, 2, 2), dilations=(2, 1), **WINDOW), {"DEPTHWISE_CONV_2D": 2}),
        (lone("Conv", IMAGE, counting(2, 1, 1, 1), dilations=(1, 1), groups=2, **WINDOW), {"CONV_2D": 6}),
        (lone("Conv", IMAGE, counting(2, 1, 1, 2), dilations=(1, 1), groups=1, **WINDOW), {"CONV_2D": 1}),
        (
            lone("Resize", IMAGE, sizes=(4, 4), mode="linear", coordinates="half_pixel", layout="NHWC"),
            {"RESIZE_BILINEAR": 3},
        ),
    ],
)
def test_a_version_says_which_features_are_used(case, expected):
    assert versions(to_tflite(case.graph)) == expected


def test_versions_are_those_of_the_converter():
    differences, seen = set(), set()
    for data in models():
        ours, theirs = versions(data), versions(as_the_converter_writes(data))
        differences |= {(code, ours[code], theirs[code]) for code in ours if ours[code] != theirs[code]}
        seen |= theirs.items()
    assert not differences
    assert len(seen) > 130


@pytest.mark.parametrize("reference", [False, True])
def test_litert_has_every_version(reference):
    examples = {pair: data for data in models() for pair in versions(data).items()}
    for data in examples.values():
        load(data, reference=reference)
