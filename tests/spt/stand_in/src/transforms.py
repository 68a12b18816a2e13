"""Each step only notes that it was called, which shows who ran it."""

from contextlib import suppress

from torch_geometric.transforms import Compose

CALLED = []


class Step:
    def __init__(self, **settings):
        vars(self).update(settings)

    def __call__(self, nag):
        CALLED.append(type(self).__name__)
        return nag

    def __repr__(self):
        return f"{type(self).__name__}({vars(self)})"


class NAGAddSelfLoops(Step):
    pass


class NAGCast(Step):
    pass


class NAGJitterKey(Step):
    pass


class NAGRemoveKeys(Step):
    pass


class NodeSize(Step):
    pass


class RandomAnisotropicScale(Step):
    pass


class RandomAxisFlip(Step):
    pass


class SampleRadiusSubgraphs(Step):
    pass


class SampleSegments(Step):
    pass


def instantiate_transforms(steps):
    for step in steps:
        if not callable(step):
            raise ValueError(f"{step} is no step")
    return Compose(steps)


def instantiate_datamodule_transforms(lists):
    made = {}
    for name, steps in lists.items():
        with suppress(ValueError):
            made[name] = instantiate_transforms(steps)
    return made


class DataTo(Step):
    pass


class KNN(Step):
    pass


class AdjacencyGraph(Step):
    pass


class CutPursuitPartition(Step):
    def __call__(self, data):
        data.pos.cuda()
        return super().__call__(data)
