"""The commands that only call their functions in `survey`."""

from argparse import Namespace

from .. import survey
from ._files import report_failures


def train(options: Namespace) -> None:
    arguments = {name: value for name, value in vars(options).items() if name != "command"}
    if training := survey.train(**arguments):
        print(training)


def run(options: Namespace) -> int:
    arguments = dict(vars(options))
    function = getattr(survey, arguments.pop("command"))
    try:
        report = function(**arguments)
    except survey.SurveyError as error:
        report = error.report
    is_one_file = not (options.source.is_dir() or arguments.get("tile"))
    if is_one_file or function in (survey.label, survey.predict):
        for path, text in report.written.items():
            print(f"{path}: {text}")
    if report.removed:
        print(f"{len(report.removed)} earlier outputs are removed, such as {report.removed[0]}")
    if not is_one_file and (report.written or report.done or not report.failed):
        counts = map(len, (report.written, report.done, report.failed))
        print("{} written, {} already done, {} failed".format(*counts))
    return report_failures(report.failed)
