import torch_geometric.data as pyg


class CSRData:
    def __init__(self, pointers, *values):
        self.pointers, self.values = pointers, list(values)

    @classmethod
    def get_batch_class(cls):
        return cls


class Cluster(CSRData):
    pass


class InstanceData(CSRData):
    pass


class Data(pyg.Data):
    def __inc__(self, key, value, *others):
        if key == "super_index":
            return int(value.max()) + 1
        return super().__inc__(key, value, *others)


class Batch(pyg.Batch):
    @classmethod
    def from_data_list(cls, data_list, follow_batch=None, exclude_keys=None):
        return super().from_data_list(data_list, follow_batch, exclude_keys)

    def _infer_collation(self):
        raise NotImplementedError


class NAG:
    def __init__(self, levels, start_i_level=0):
        self._list, self.start_i_level = levels, start_i_level


class NAGBatch(NAG):
    pass
