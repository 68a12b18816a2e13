"""What the containers' methods hand to the layers above them. The package fills it on import."""

from typing import Any


class Providers:
    hdf5: Any  # save_data, save_nag, load_data and load_nag.
    presets: Any  # from_cloud.
    pyg: Any  # is_pyg, from_pyg, to_pyg and through.
