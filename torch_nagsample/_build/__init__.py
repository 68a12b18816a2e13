"""The one description of the native build, used by setup.py and on import.

Nothing here imports the rest of the package, as setup.py runs before the package can load.
"""
