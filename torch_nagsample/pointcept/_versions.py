"""The code of Pointcept that the bridge knows."""

from typing import Any

from .._bridge.digests import is_released

# The `digest` of each definition that the bridge replaces, by file, release and name. An older
# release lists only those that differ.
_DIGESTS = {
    "transform": {
        "1.7.0": {
            "CenterShift": "c5365e26",
            "ChromaticAutoContrast": "6ce35be4",
            "ChromaticJitter": "bd056fde",
            "ChromaticTranslation": "d0e72604",
            "Collect": "341aaaf8",
            "ElasticDistortion": "f5329adf",
            "GridSample": "ef3032d5",
            "MultiViewGenerator": "b24f55af",
            "PositiveShift": "bec30a45",
            "RandomColorJitter": "581768ac",
            "RandomDropout": "bb394a8d",
            "RandomFlip": "e79100fe",
            "RandomJitter": "0695b2c8",
            "RandomRotate": "fe7c94c3",
            "RandomRotateTargetAngle": "0d68ca50",
            "RandomScale": "ee4b2aad",
            "RandomShift": "6a03e64d",
            "SphereCrop": "c3498267",
        },
        "1.6.1": {
            "Collect": "7e6c6068",
            "GridSample": "b25d927f",
            "MultiViewGenerator": "56e73e19",
        },
    },
    "default": {"1.7.0": {"encode": "a05b717f"}},
    "hilbert": {"1.7.0": {"encode": "52b63207"}},
    "z_order": {"1.7.0": {"xyz2key": "3a2d3008"}},
    "structure": {"1.7.0": {"Point.serialization": "77277da4"}},
    "point_transformer_v3m1_base": {"1.7.0": {"SerializedPooling": "2d782b56"}},
    "point_transformer_v3m2_sonata": {"1.7.0": {"GridPooling": "3d18b2a3"}},
    "point_transformer_v3m3_utonia": {"1.7.0": {"GridPooling": "3d18b2a3"}},
}


def is_as_released(definition: Any) -> bool:
    file = getattr(definition, "__module__", "").rpartition(".")[2]
    return file in _DIGESTS and is_released(definition, _DIGESTS[file])
