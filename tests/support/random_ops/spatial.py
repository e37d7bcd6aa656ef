"""Convolutions, pools, resizing and padding."""

import numpy as np
import torch.nn.functional as F
from support.random_ops.draws import (
    Draw,
    dtype,
    float_layer,
    generates,
    layer,
    nudged,
    one_for_each,
    per_axis,
    rarely,
    require,
    shape,
    smallest,
    some,
    stated,
)


@generates("Conv1d Conv2d Conv3d ConvTranspose1d ConvTranspose2d ConvTranspose3d")
def convolution(rng, name):
    axes, groups = int(name[-2]), rng.choice([1, 1, 2, 3])
    channels, out = nudged(rng, [groups * rng.randint(1, 2), groups * rng.randint(1, 2)])
    margins = [per_axis(rng, axes, 0, 2) for _ in range(3)]
    arguments = {"out_channels": out, "kernel_size": per_axis(rng, axes, 1, 3)}
    arguments |= {"groups": groups} if groups > 1 else {}
    arguments |= stated(rng, "in_channels", channels) | some(
        rng,
        stride=[per_axis(rng, axes, 1, 3)],
        dilation=[per_axis(rng, axes, 1, 2)],
        bias=[True, False],
    )
    if "Transpose" in name:
        arguments |= some(rng, padding=margins, output_padding=[per_axis(rng, axes, 0, 1)])
    else:
        modes = ["zeros", "reflect", "replicate", "circular"]
        arguments |= some(rng, padding=[*margins, "same", "valid"], padding_mode=modes)

    def rule():
        require(smallest(arguments, "padding", "output_padding") >= 0, "padding does not crop")
        require(smallest(arguments, "kernel_size", "stride", "dilation") > 0, "windows move")
        one_for_each(arguments, axes)

    sizes = [channels, *shape(rng, axes, 7)]
    kind = dtype(rng, "float")
    draw = float_layer(name, arguments, sizes, kind, rule, spatial=[axes], in_channels=channels)
    if np.any(
        np.resize(arguments.get("output_padding", 0), axes)
        >= np.resize(arguments.get("stride", 1), axes)
    ):
        return draw._replace(not_exported="onnxruntime needs `output_padding` below the stride")
    return draw


@generates("Convolve")
def convolve(rng, name):
    axes, groups = rng.randint(1, 3), rng.choice([1, 1, 2])
    out, each = groups * rng.randint(1, 2), rng.randint(1, 2)
    kernel = nudged(rng, [out, each, *(rng.randint(1, 3) for _ in range(axes))])
    shapes = [[groups * each, *(rng.randint(2, 6) for _ in range(axes))], kernel]
    shapes += [nudged(rng, [out])] * rarely(rng, 0.5)
    arguments = {"groups": groups} | some(rng, stride=[2], padding=[1, [1] * axes], dilation=[2])

    def slide(x, *weights):
        require(all(each.is_floating_point() for each in (x, *weights)), "it takes floats")
        return getattr(F, f"conv{axes}d")(x, *(weight[0] for weight in weights), **arguments)

    inputs = [(sizes, dtype(rng, "float")) for sizes in shapes]
    return Draw(arguments, inputs, lambda: slide, sources=(1, 2))


@generates("MaxPool1d MaxPool2d MaxPool3d AvgPool1d AvgPool2d AvgPool3d")
def pool(rng, name):
    axes = int(name[-2])
    options = {"stride": [per_axis(rng, axes, 1, 3)], "padding": [per_axis(rng, axes, 0, 1)]}
    if "Max" in name:
        options |= {"dilation": [per_axis(rng, axes, 1, 2)], "return_indices": [False]}
    else:
        options |= {"count_include_pad": [True, False]}
        options |= {"divisor_override": [None, 3]} if axes > 1 else {}
    arguments = {"kernel_size": per_axis(rng, axes, 1, 4)}
    arguments |= some(rng, ceil_mode=[True, True, False], **options)
    sizes = [rng.randint(1, 3), *shape(rng, axes, 8)]
    return float_layer(name, arguments, sizes, dtype(rng, "float"), spatial=[axes])


@generates("AdaptiveMaxPool1d AdaptiveMaxPool3d")
@generates("AdaptiveAvgPool1d AdaptiveAvgPool2d AdaptiveAvgPool3d AdaptiveMaxPool2d")
def adaptive_pool(rng, name):
    axes = int(name[-2])
    size = per_axis(rng, axes, 1, 5)
    if isinstance(size, list) and axes > 1:
        size = [None if rarely(rng, 0.3) else item for item in size]
    arguments, sizes = {"output_size": size}, shape(rng, axes + 1)
    kind = dtype(rng, "float")
    return float_layer(
        name, arguments, sizes, kind, lambda: one_for_each(arguments, axes), spatial=[axes]
    )


@generates("Upsample")
def upsample(rng, name):
    axes = rng.choice([1, 2, 2, 3])
    smooth = [["linear"], ["bilinear", "bicubic"], ["trilinear"]][axes - 1]
    scales = [rng.choice([2, 3, 0.5, 1.5, 0.7, 2.3, 1]) for _ in range(axes)]
    targets = [{"size": per_axis(rng, axes, 1, 7)}, {"scale_factor": rng.choice([scales, *scales])}]
    arguments = rng.choice([{}, targets[0] | targets[1]] if rarely(rng) else targets)
    arguments["mode"] = rng.choice(["nearest", "nearest-exact", "area", "bilinear", *smooth * 2])
    if arguments["mode"] in smooth or rarely(rng):
        arguments |= some(rng, align_corners=[True, False, None])
    arguments |= some(rng, recompute_scale_factor=[True, False, None])
    draw = float_layer(name, arguments, shape(rng, axes + 1), dtype(rng, "float"))
    if not rarely(rng, 0.6 if axes == 2 else 0.1):
        return draw
    arguments |= {"antialias": rarely(rng, 0.8)}

    def resize(x):
        require(x.is_floating_point(), "layers take floats")
        return F.interpolate(x, **arguments)

    draw = draw._replace(reference=lambda: resize)
    if np.ravel(arguments.get("size", 2))[-1] == 1 or np.min(arguments.get("scale_factor", 2)) < 2:
        return draw._replace(not_exported="PyTorch's kernel goes its own way at a width of 1")
    return draw


@generates("PixelShuffle PixelUnshuffle")
def shuffle(rng, name):
    factor, (channels, height, width) = rng.randint(1, 3), [rng.randint(1, 3) for _ in range(3)]
    if name == "PixelShuffle":
        arguments, sizes = {"upscale_factor": factor}, [channels * factor**2, height, width]
    else:
        arguments, sizes = {"downscale_factor": factor}, [channels, height * factor, width * factor]
    sizes = nudged(rng, sizes, 0.3)[rarely(rng) :]
    return float_layer(name, arguments, sizes, dtype(rng, "float"), spatial=[2])


@generates("ZeroPad1d ZeroPad2d ZeroPad3d ConstantPad1d ConstantPad2d CircularPad2d")
@generates("ConstantPad3d ReflectionPad3d ReplicationPad3d CircularPad1d CircularPad3d")
@generates("ReflectionPad1d ReflectionPad2d ReplicationPad1d ReplicationPad2d")
def pad(rng, name):
    axes, fills = int(name[-2]), name.startswith(("Zero", "Constant"))
    arguments = {"padding": per_axis(rng, 2 * axes, -2 if fills else 0, 3)}
    sizes = shape(rng, axes + (rng.randint(0, 1) if fills else 1))

    def rule():
        one_for_each(arguments, 2 * axes)
        require(len(sizes) >= axes, "the batch axis stays as it is")
        require(fills or smallest(arguments, "padding") >= 0, "only filled padding crops")

    if name.startswith("Zero"):
        return layer(name, arguments, sizes, dtype(rng), rule)
    arguments |= {"value": rng.choice([0, -2, 1.5])} if fills else {}
    spatial = None if fills else [axes]
    return float_layer(name, arguments, sizes, dtype(rng, "float"), rule, spatial=spatial)


@generates(
    "LPPool1d LPPool2d LPPool3d",
    **{f"LPPool{axes}d": "PyTorch writes it with an average pool" for axes in (1, 2, 3)},
)
def norm_pool(rng, name):
    axes = int(name[-2])
    kernel = per_axis(rng, axes, 1, 3) if axes > 1 else rng.randint(1, 3)
    arguments = {"norm_type": rng.choice([1, 2, 4]), "kernel_size": kernel}
    arguments |= some(rng, stride=[per_axis(rng, axes, 1, 3)], ceil_mode=[True, False])
    sizes = [rng.randint(1, 3), *shape(rng, axes, 8)]
    return float_layer(name, arguments, sizes, dtype(rng, "float"), spatial=[axes])


@generates("ChannelShuffle")
def channel_shuffle(rng, name):
    groups = rng.randint(1, 3)
    sizes = nudged(rng, [groups * rng.randint(1, 3), *shape(rng)[:2]], 0.3)
    return layer(name, {"groups": groups}, sizes, dtype(rng))
