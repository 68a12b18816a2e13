import sys

from src.transforms import NodeSize, instantiate_datamodule_transforms

lists = instantiate_datamodule_transforms({"train_transform": [NodeSize(low=0)]})
print(sys.argv[1:], type(lists["train_transform"]).__module__)
