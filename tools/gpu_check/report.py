"""The outcomes, the two verdicts that follow from them, and the file."""

from pathlib import Path
from typing import NamedTuple

PASSED, FAILED, NOT_RUN = "passed", "FAILED", "not run"
# Of all the lines, this alone says nothing of correctness.
SPEED = "speed"
# Whatever else has passed, correctness is not shown where one of these could not run.
ESSENTIAL = ("build", "operators", "tests")


class Outcome(NamedTuple):
    name: str
    status: str
    summary: str
    log: str = ""

    def __str__(self) -> str:
        return f"{self.name:12}{self.status:9}{self.summary}"


def _shortened(log: str, keep: int = 200) -> str:
    """The first fault is often the cause of the rest, and the summary comes last."""
    lines = [line[:200] for line in log.strip().splitlines()]
    if len(lines) > 2 * keep:
        lines[keep:-keep] = [f"[{len(lines) - 2 * keep} lines left out]"]
    return "\n".join(lines)


class Report:
    def __init__(self, path: Path, device: str = "cuda") -> None:
        self.path, self.device = path, device
        self.facts, self.outcomes, self.finished = {}, [], False

    def add(self, outcome: Outcome) -> None:
        """Writes at once, so that a run that is killed leaves all that it has found."""
        self.outcomes.append(outcome)
        print(outcome, flush=True)
        self.write()

    def _named(self, status: str) -> list[str]:
        return [each.name for each in self.outcomes if each.status == status and each.name != SPEED]

    def exit_status(self) -> int:
        if self._named(FAILED):
            return 1
        return 2 if not self.finished or set(self._named(NOT_RUN)) & set(ESSENTIAL) else 0

    def verdicts(self) -> str:
        verdict = [PASSED, FAILED, "not shown"][self.exit_status()]
        if verdict == PASSED and self._named(PASSED) == ["build"]:
            verdict = "not checked"
        notes = [
            f"{status.lower()}: {', '.join(names)}"
            for status in (FAILED, PASSED, NOT_RUN)
            if (names := self._named(status))
        ]
        notes += [] if self.finished else ["the run did not finish"]
        speed = [f"{each.status} ({each.summary})" for each in self.outcomes if each.name == SPEED]
        lines = [f"Correctness: {verdict} ({'; '.join(notes)})", f"Speed: {(*speed, NOT_RUN)[0]}"]
        if self.device != "cuda":
            lines.insert(0, "A rehearsal on the CPU, which says nothing of any GPU.")
        return "\n".join(lines)

    def write(self) -> None:
        sections = [
            f"torch_nagsample gpu-check\n{self.verdicts()}",
            "\n".join(map(str, self.outcomes)),
            "\n".join(f"{name:22}{fact}" for name, fact in self.facts.items()),
            *(f"== {each.name}\n{_shortened(each.log)}" for each in self.outcomes if each.log),
        ]
        text, home = "\n\n".join(sections) + "\n", str(Path.home())
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.write_text(text.replace(f"{home}/", "~/"), encoding="utf-8")
