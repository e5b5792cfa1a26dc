"""Saved answers of the test model `linear`, which need no PyTorch."""

from orchestrator.export import answers, arrays
from tests import models


def of_linear(path):
    files = (models.inputs("linear"), models.outputs("linear"))
    inputs, outputs = ([array[None] for array in arrays.load(file).values()] for file in files)
    answers.Answers(answers.About(model="linear", origin="own inputs"), inputs, outputs).save(path)
    return path
