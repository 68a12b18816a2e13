"""From the files of a survey to NAGs, from those to a model, and from it to labelled files."""

from ._building import build, voxelize
from ._labels import label
from ._predicting import predict
from ._report import Report, SurveyError
from ._scores import Scores
from ._summary import Summary, summarize
from ._training import Training, train

__all__ = [
    "Report",
    "Scores",
    "Summary",
    "SurveyError",
    "Training",
    "build",
    "label",
    "predict",
    "summarize",
    "train",
    "voxelize",
]
