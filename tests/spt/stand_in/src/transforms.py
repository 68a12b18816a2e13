"""Each step only notes that it was called, which shows who ran it."""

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


def instantiate_datamodule_transforms(lists):
    return {name: Compose(steps) for name, steps in lists.items()}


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
