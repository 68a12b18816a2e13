"""What the containers' `save` and `load` call."""

from ._hdf5_read import load_data, load_nag
from ._hdf5_write import save_data, save_nag

__all__ = ["load_data", "load_nag", "save_data", "save_nag"]
