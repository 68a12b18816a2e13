import math

import pytest
import torch
from checks import assert_equal, assert_fits, assert_same, uniform
from inputs import FLOAT_TYPES, length, t

import torch_nagsample as ns
from torch_nagsample import transforms as T


@pytest.mark.parametrize("dtype", FLOAT_TYPES)
def test_contrast(backend, rng, dtype):
    rgb = t(rng.random((length(rng) + 5, 3)) / 2).to(dtype)
    low, high = rgb.double().aminmax(dim=0)
    expected = (0.7 * rgb.double() + 0.3 * (rgb - low) / (high - low)).to(dtype)
    torch.testing.assert_close(T.ColorAutoContrast(1, 0.3)(ns.Data(rgb=rgb)).rgb, expected)
    x = T.ColorAutoContrast(1, 0.3, x_idx=3)(ns.Data(x=rgb.repeat(1, 3))).x
    torch.testing.assert_close(x, torch.cat([rgb, expected, rgb], 1))


def test_contrast_leaves_constant_channels_and_what_is_not_finite(backend):
    rgb = t([[0.5, 0.25, math.nan], [0.5, math.inf, math.nan], [0.5, 0.75, math.nan]])
    expected = t([[0.5, 0, math.nan], [0.5, math.inf, math.nan], [0.5, 1, math.nan]])
    assert_same(T.ColorAutoContrast(1, 1)(ns.Data(rgb=rgb)), ns.Data(rgb=expected))


def test_draws():
    rgb = t([[0.5] * 3, [0.25] * 3])
    nag = ns.NAG([ns.Data(rgb=rgb, hsv=rgb), ns.Data(mean_rgb=rgb)])
    outs = [T.NAGColorDrop(0.5)(nag) for _ in range(3000)]
    kept = [4 * o[0].rgb.any() + 2 * o[0].hsv.any() + o[1].mean_rgb.any() for o in outs]
    assert_fits(map(int, kept), uniform(range(8)))
    whites = [float(T.ColorAutoContrast(0.5)(nag[0]).rgb[0, 0]) for _ in range(3000)]
    blends = [math.ceil(10 * white - 5) for white in whites]
    assert_fits(blends, {0: 0.5, **dict.fromkeys(range(1, 6), 0.1)})


def test_normalising_some_levels(backend):
    nag = ns.NAG([ns.Data(rgb=torch.ones(1, 3))] * 2)
    out = T.NAGColorNormalize([0, 0.5, 1], [2, 0.25, 1], level="1+")(nag)
    assert_equal([level.rgb[0] for level in out], [[1, 1, 1], [0.5, 2, 0]])


def test_bad_input():
    data = ns.Data(rgb=torch.ones(2, 3).byte(), x=torch.ones(2, 4))
    assert T.ColorDrop(1)(data).rgb.sum() == 0
    with pytest.raises(TypeError, match="NAGColorAutoContrast: level 0: 'rgb'.*Cast"):
        T.NAGColorAutoContrast(0)(data)
    with pytest.raises(IndexError, match="x_idx is 2"):
        T.ColorDrop(x_idx=2)(data)
    with pytest.raises(IndexError, match="NAGColorDrop: level is 3"):
        T.NAGColorDrop(level=3)(data)
    with pytest.raises(ValueError, match="std must be positive"):
        T.ColorNormalize(std=[1, 0, 1])


def test_devices():
    data = ns.Data(pos=torch.ones(2, 3))
    assert T.DataTo("meta")(data).pos.is_meta and T.NAGTo("meta")(ns.NAG([data]))[0].pos.is_meta
    with pytest.raises(ValueError, match="device is 'gpu'"):
        T.NAGTo("gpu")
