"""Becomes the script that the launcher names. multiprocessing and Lightning start their processes
from the name of the main module, so those are accelerated too."""

from ._launching import become_script

if __name__ in ("__main__", "__mp_main__"):
    become_script(globals())
