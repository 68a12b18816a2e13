from . import neighbors


class BaseDataset:
    custom_hash = pre_transform = None

    @property
    def pre_transform_hash(self):
        return "hash"

    def search_module(self):
        return neighbors.search.__module__
