import torch


def load_csr_to_dense(f, idx=None, non_fp_to_long=False):
    parts = (torch.from_numpy(f[name][()]) for name in ("pointers", "columns", "values"))
    pointers, columns, values = parts
    dense = values.new_zeros(f["shape"][()].tolist())
    dense[torch.repeat_interleave(pointers.long().diff()), columns.long()] = values
    dense = dense if idx is None else dense[idx]
    return dense.long() if non_fp_to_long else dense
