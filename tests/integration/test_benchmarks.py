"""How the benchmark measures and what its page says, with made-up contenders and clocks."""

import collections
import sys

import pytest
import torch

from benchmarks import __main__ as command
from benchmarks import measure
from benchmarks.cases import Case, Contest, Size


@pytest.fixture
def bench(monkeypatch, capsys):
    """Runs the command on the given makers of contests. A contender gives `(result, seconds)`."""

    def seconds(work, device, seed):
        done = work()
        return done[1] if isinstance(done, tuple) else 1e-3

    def run(**builds):
        cases = {name: Case(build, ("scan",), None) for name, build in builds.items()}
        monkeypatch.setattr(command, "CASES", cases)
        monkeypatch.setattr(sys, "argv", ["", *builds, "--sizes", "1e3", "1e4", "--budget=0"])
        command.main()
        return capsys.readouterr().out

    def first_run(work, device):
        done = work()
        return done, 0, done[1]

    monkeypatch.setattr(measure, "_seconds", seconds)
    monkeypatch.setattr(measure, "_first_run", first_run)
    threads = torch.get_num_threads()
    yield run
    torch.set_num_threads(threads)


def contest(n, ours, note="", **peers):
    size = Size.rows(torch.empty(n // 8, 32))
    return Contest(
        ours, None, peers, 8, 0.1, size=size, note=note, digest=lambda x: torch.tensor(x[0])
    )


def test_a_row_states_the_input_that_its_case_made(bench):
    def eighth(n, *_):
        return contest(n, lambda: (50, 1), "Energies: {results}.", rival=lambda: (52, n / 2000))

    page = bench(eighth=eighth)
    assert "| eighth | 1,250 rows by 32 | 1,000 | 1 | rival | 5,000 | 5.0x | 5.0x | 1.0x |" in page
    assert "| **0.50x** (rival; 125 rows by 32) |" in page
    assert "- `eighth`: Energies: ours 50, rival 52." in page
    assert "On none of the 2 inputs" in page


def test_the_page_lists_where_two_threads_are_slower(bench):
    def crowded(n, *_):
        return contest(n, lambda: (1, torch.get_num_threads() ** (1 if n == 1000 else -1)))

    rows, slower = bench(crowded=crowded).split("## Where 2 threads are slower")
    assert "| none |  |  |  | 2.0x |" in rows
    assert "On 1 of the 2 inputs" in slower
    assert slower.endswith("| crowded | 125 rows by 32 | 1,000 | 2,000 | **0.50x** |\n")


def test_slow_peers_get_fewer_rounds_but_the_fastest_is_found(bench):
    calls = collections.Counter()

    def peer(name, n, seconds, first=None):
        def work():
            calls[name, n] += 1
            late = first and calls[name, n] == 1
            return 1, first if late else seconds / torch.get_num_threads() ** (name == "scaling")

        return work

    def race(n, *_):
        times = {"late": (0.2, 100), "scaling": (0.36,), "hopeless": (0.7,)}
        return contest(n, lambda: (1, 0.1), **{who: peer(who, n, *x) for who, x in times.items()})

    def crawl(n, *_):
        return contest(n, lambda: (1, 1), crawling=peer("crawling", n, 2))

    assert "| late | 200 | 2.0x | 1.8x |" in bench(race=race, crawl=crawl)
    # The check, and then the rounds on one thread and on two.
    expected = {"late": 1 + 3 + 3, "scaling": 1 + 1 + 3, "hopeless": 1 + 1, "crawling": 1 + 2 + 2}
    assert {name: calls[name, 1000] for name in expected} == expected


def test_a_disagreement_costs_only_its_own_row(bench, capsys):
    def wrong(n, *_):
        return contest(n, lambda: (1, 1), rival=lambda: (n // 1000, 1))

    with pytest.raises(SystemExit, match="have no row: wrong$"):
        bench(wrong=wrong, right=lambda n, *_: contest(n, lambda: (1, 1)))
    page, errors = capsys.readouterr()
    assert "| right |" in page and "| wrong |" not in page and "rival gives 10" in errors
