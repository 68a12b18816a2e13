"""What `to_tensors` calls the parts of ragged attributes. Scriptable, for `torch_nagsample.nn`."""


def flat_names(key: str, parts: int) -> list[str]:
    """What `to_tensors` calls the tensors of a Cluster (2 parts) or of InstanceData (4)."""
    fields = ["pointers", "points"] if parts == 2 else ["pointers", "obj", "count", "y"]
    return [key + "_" + field for field in fields]


def ragged_parts(names: list[str]) -> dict[str, int]:
    """The attributes whose tensors are among these flat names, and how many each has."""
    found: dict[str, int] = {}
    for name in names:
        if name.endswith("_pointers"):
            key = name[: -len("_pointers")]
            for parts in [2, 4]:
                if all([flat in names for flat in flat_names(key, parts)]):  # noqa: C419
                    found[key] = parts
    return found
