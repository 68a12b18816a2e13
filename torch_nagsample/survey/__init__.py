"""From the files of a survey to NAGs, and from predictions back into copies of those files."""

from ._building import build, voxelize
from ._labels import label
from ._report import Report, SurveyError
from ._summary import Summary, summarize

__all__ = ["Report", "Summary", "SurveyError", "build", "label", "summarize", "voxelize"]
