"""The launcher's main module, which runs the user's script.

multiprocessing and Lightning start child processes from the main module, so they are accelerated
too.
"""

from .launching import become_script

if __name__ in ("__main__", "__mp_main__"):
    become_script(globals())
