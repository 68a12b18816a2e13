"""python -m benchmarks.spt_stock SCRIPT [ARGUMENT ...]: runs stock Superpoint Transformer on a CPU.

Nothing is accelerated. It cannot run without a GPU as it is, so our search stands in for FRNN, and
what it would move to a GPU stays where it is.
"""

import argparse
import contextlib
from collections.abc import Iterator

from torch_nagsample._bridge.imports import around_import
from torch_nagsample._bridge.launching import launch
from torch_nagsample.spt._importing import importing_spt
from torch_nagsample.spt._versions import spt_class
from torch_nagsample.spt._without_gpu import stay_on_the_cpu


def set_up() -> None:
    @contextlib.contextmanager
    def importing_for_a_cpu() -> Iterator[None]:
        with importing_spt():
            yield
        stay_on_the_cpu()
        spt_class("transforms", "DataTo")._process = lambda self, data: data

    around_import("src", importing_for_a_cpu)


if __name__ == "__main__":
    from . import spt_stock  # The launcher needs a name for `set_up` that can be imported.

    launch(argparse.ArgumentParser(description=__doc__), spt_stock.set_up)
