"""Saves a sampler and a scene for sample.cpp, and prints what that must print for seed 0.

python save_sampler.py SCENE.h5 FOLDER
"""

import sys
from pathlib import Path

import torch

import torch_nagsample as ns
from torch_nagsample import transforms as T


def main(scene: str, folder: Path) -> None:
    sampler = ns.nn.TrainingChain(
        thin=T.SampleSubNodes(n_max=8, n_min=2),
        crop=T.SampleRadiusSubgraphs(r=4, k=2, disjoint=True),
        drop=T.SampleSegments(0.1, by_size=True),
    )
    levels = [level.to_tensors() for level in T.NAGSaveNodeIndex()(ns.NAG.load(scene))]
    torch.jit.script(sampler).save(folder / "sampler.pt")
    torch.save(levels, folder / "scene.pt")

    torch.manual_seed(0)
    for level in sampler(levels):
        print("nodes:", *level["node_id"].tolist())


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
