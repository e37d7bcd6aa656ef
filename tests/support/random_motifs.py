"""Seeded random specs made of the patterns that the optimiser looks for, and of near misses.

Each motif reads any earlier image, and inner results often become outputs, so tensors have
several readers. Some layers are shared. Half of the specs take any input size.
"""

import random

ACTIVATIONS = ["ReLU", "ReLU6", "LeakyReLU", "SiLU", "GELU", "Sigmoid", "Tanh", "Hardswish", "Mish"]
WIDTH = 4


def motif_spec(seed):
    author = _Author(random.Random(seed))
    # Every motif has its turn, whatever the draws.
    for motif in (MOTIFS[seed % len(MOTIFS)], *author.rng.choices(MOTIFS, k=2)):
        author.images.append(motif(author, author.rng.choice(author.images)))
        author.outputs.append(author.images[-1])
    return {
        "nnspec": 1,
        "name": "motifs",
        "inputs": {"image": [WIDTH, 8, 8]},
        "shared": {
            "mix": {"op": "Conv2d", "out_channels": WIDTH, "kernel_size": 3, "padding": 1},
            "dense": {"op": "Linear", "out_features": WIDTH},
        },
        "nodes": author.nodes,
        "outputs": list(dict.fromkeys(author.outputs)),
    }


class _Author:
    """Every motif takes and gives an image of the input's shape."""

    def __init__(self, rng):
        self.rng, self.nodes, self.outputs, self.images = rng, {}, [], ["image"]
        self.pinned = self.chance(0.5)
        if self.pinned:
            self.images = [self.add("Add", "image", self.add("Parameter", shape="image.shape[1:]"))]

    def chance(self, odds):
        return self.rng.random() < odds

    def pick(self, *options):
        return self.rng.choice(options)

    def add(self, op, *sources, **arguments):
        name = f"n{len(self.nodes)}"
        kind = {"op": op} if op[0].isupper() else {"use": op}
        self.nodes[name] = kind | ({"from": list(sources)} if sources else {}) | arguments
        if op != "Chunk" and self.chance(0.08):
            self.outputs.append(name)
        return name

    def conv(self, x, kernel=None, out=WIDTH, **arguments):
        if kernel is None and out == WIDTH and not arguments and self.chance(0.3):
            return self.add("mix", x)
        kernel, dilation = kernel or self.pick([1, 1], [3, 3], [1, 3]), self.pick(1, 1, 1, 2)
        padding = "same" if self.chance(0.2) else [dilation * (k // 2) for k in kernel]
        arguments = {"padding": padding, "dilation": dilation, "bias": self.chance(0.6)} | arguments
        return self.add("Conv2d", x, out_channels=out, kernel_size=kernel, **arguments)

    def linear(self, x):
        if self.chance(0.3):
            return self.add("dense", x)
        return self.add("Linear", x, out_features=WIDTH, bias=self.chance(0.7))

    def act(self, x):
        op = self.pick(*ACTIVATIONS)
        return self.add(
            op, x, **({"approximate": "tanh"} if op == "GELU" and self.chance(0.5) else {})
        )

    def last(self, x):
        return self.add("Permute", x, dims=[0, 2, 3, 1])

    def first(self, x):
        return self.add("Permute", x, dims=[0, 3, 1, 2])

    def resize(self, x, **arguments):
        return self.add(
            "Upsample", x, mode=self.pick("nearest", "bilinear", "bicubic"), **arguments
        )

    def scales(self, x):
        kind = self.pick("conv", "conv", "transposed", "linear")
        if kind == "linear":
            y = self.linear(self.last(x))
        elif kind == "conv":
            y = self.conv(x, **self.pick({}, {"groups": 2}))
        else:
            y = self.add(
                "ConvTranspose2d",
                x,
                out_channels=WIDTH,
                kernel_size=3,
                padding=1,
                groups=self.pick(1, 2),
            )
        for _ in range(self.pick(1, 2, 3)):
            op = self.pick("BatchNorm2d", "Mul", "Add", "Sub", "Div")
            if op == "BatchNorm2d":
                if kind != "linear" or self.pinned:
                    y = self.add(
                        op, y, affine=self.chance(0.8), track_running_stats=self.chance(0.8)
                    )
            elif self.chance(0.3):
                y = self.add(op, y, other=1.5)
            else:
                shape = [WIDTH] if kind == "linear" else [WIDTH, 1, 1]
                shape = self.pick(shape, shape, [1], [8, 1] if self.pinned else [1, 1])
                gain = self.add("Exp", self.add("Parameter", shape=shape))
                y = self.add(
                    op, *self.pick((y, gain), (y, gain), (gain, y) if op != "Div" else (y, gain))
                )
        return self.first(y) if kind == "linear" else self.act(y)

    def branches(self, x):
        if self.chance(0.2):
            y = self.last(x)
            return self.first(self.add("Add", self.linear(y), self.linear(y)))
        groups = self.pick({}, {}, {"groups": 2})
        terms = [self.conv(x, **groups) for _ in range(self.pick(1, 2, 2))]
        terms += self.pick([x], [self.add("BatchNorm2d", x)], [self.conv(x)])
        self.rng.shuffle(terms)
        return self.add("Add", *terms)

    def siblings(self, x):
        kernel, op = self.pick([1, 1], [3, 3]), self.pick("SiLU", "ReLU", "Identity")
        parts = [self.conv(x, kernel, out, dilation=1, padding="same") for out in (1, 3, 2)]
        parts = [self.add(op, y) if self.chance(0.8) else self.act(y) for y in parts]
        return self.conv(self.add("Concat", *parts, dim=1), [1, 1])

    def shrunk(self, x):
        if self.chance(0.5):
            weights = self.add(
                "Flatten", self.add("AdaptiveAvgPool2d", x, output_size=2), start_dim=2
            )
            y = self.add(
                "Einsum", weights, x, equation=self.pick("boi,bihw->bohw", "bio,bihw->bohw")
            )
        else:
            y = self.conv(x, self.pick([1, 1], [1, 1], [3, 3]))
        return self.resize(self.resize(y, size=[3, 2]), size=f"{x}.shape[2:]")

    def masks(self, x):
        weights = self.add("Flatten", self.add("AdaptiveAvgPool2d", x, output_size=2), start_dim=2)
        sizes = self.pick({"size": 9}, {"size": f"{x}.shape[2:]"}, {"scale_factor": 2})
        large = self.add("Upsample", x, mode="bilinear", align_corners=self.chance(0.5), **sizes)
        odds = self.act(large) if self.chance(0.8) else large
        scores = self.add("Einsum", weights, odds, equation="boi,bihw->bohw")
        # Of the input itself, since rounding could turn a tie of anything else the other way.
        rows = self.pick("image", self.last("image"), self.add("Gt", "image", other=0))
        rows = self.add("Mul", rows, other=1.0)
        best = {"dim": self.pick(1, -1, -1, 3), "keepdim": self.chance(0.5)}
        self.outputs += [scores, self.add("Argmax", rows, **best)]
        return self.act(x)

    def enlarged(self, x):
        small = self.act(self.conv(x, [3, 3], stride=2, padding=1, dilation=1))
        y = self.resize(small, size=f"{x}.shape[2:]")
        if self.chance(0.6):
            y = self.add("Concat", *self.pick((y, x), (x, y)), dim=1)
        return self.conv(y, self.pick([1, 1], [1, 1], [3, 3]))

    def sliced(self, x):
        y = self.last(x)
        y = self.add("Add", y, self.linear(self.act(self.linear(self.add("LayerNorm", y)))))
        y = self.add("LayerNorm", y) if self.chance(0.6) else self.act(self.linear(self.last(x)))
        bounds = self.pick({"stop": 1}, {"start": 1}, {"start": -2}, {"step": 2})
        self.outputs.append(self.add("Slice", y, dim=self.pick(1, 2, -2, -1), **bounds))
        return self.add("Dropout", self.first(self.last(self.act(x))))

    def attention(self, x):
        rows = self.last(x)  # [heads, tokens, features]
        query, key, value = (self.linear(rows) for _ in range(3))
        kind, masks = self.pick("padded", "padded", "plain", "windows"), []
        if kind == "padded":
            top, bottom, left = self.pick((0, 2, 1), (1, 0, 0), (1, 1, 2))
            core = self.add("Einsum", query, key, equation="bhqf,bhkf->bqk")
            core = self.add(
                "Slice", self.add("Slice", core, dim=1, start=top + bottom), dim=2, start=left
            )
            fill = self.pick(0, 0, 0, 2)
            mask = self.add("ConstantPad2d", core, padding=[left, 0, top, bottom], value=fill)
            masks = [
                self.add(
                    "Expand", mask, shape=f"[{rows}.shape[1], {mask}.shape[1], {mask}.shape[2]]"
                )
            ]
        elif kind == "windows":
            split = {"dim": 1, "unflattened_size": [2, -1]}
            query, key, value = (self.add("Unflatten", y, **split) for y in (query, key, value))
            if self.pinned and self.chance(0.7):
                masks = [self.add("Parameter", shape=self.pick([2, 1, 8, 8], [4, 8, 8], [8, 8]))]
        y = self.add(
            "ScaledDotProductAttention", query, key, value, *masks, **self.pick({}, {"scale": 0.3})
        )
        return self.first(
            self.add("Flatten", y, start_dim=1, end_dim=2) if kind == "windows" else y
        )

    def pooled(self, x):
        options = self.pick(
            {}, {}, {"count_include_pad": False}, {"divisor_override": 2}, {"ceil_mode": True}
        )
        y = self.add(
            "AvgPool2d",
            self.act(self.conv(x)),
            kernel_size=self.pick(2, 3),
            stride=self.pick(1, 2),
            padding=self.pick(0, 1),
            **options,
        )
        y = self.act(self.add("ConvTranspose2d", y, out_channels=WIDTH, kernel_size=2, stride=2))
        return self.resize(y, size=f"{x}.shape[2:]")

    def gated(self, x):
        gate = self.add("Sigmoid", self.conv(self.add("AdaptiveAvgPool2d", x, output_size=1)))
        y = self.add("Mul", *self.pick((gate, self.conv(x)), (self.conv(x), gate), (x, gate)))
        left, right = (f"{(halves := self.add('Chunk', y, chunks=2, dim=1))}.0", f"{halves}.1")
        mixed = self.add("Add", self.act(left), right)
        parts = self.pick((left, right, mixed), (mixed, left, right), (right, left, mixed))
        self.outputs.append(self.add("Concat", *parts, dim=self.pick(1, 1, 2)))
        return self.add("Concat", mixed, left, dim=1)

    def tied(self, x):
        vector = self.add("Parameter", shape=[WIDTH])
        rows = self.add("Transpose", x, dim0=1, dim1=2)
        equation = self.pick("bskn,bk->bsn", "bskn,bk->bsn", "bskn,bk->bns")
        self.outputs.append(self.add("Einsum", rows, vector, equation=equation))
        table = self.add("Parameter", shape=[WIDTH, WIDTH])
        y = self.act(self.add("MatMul", self.last(x), self.add("Transpose", table, dim0=1, dim1=2)))
        return self.first(self.add("MatMul", y, table))


MOTIFS = [
    getattr(_Author, name)
    for name in "scales branches siblings shrunk masks enlarged sliced attention pooled gated tied".split()  # noqa: SIM905
] + [_Author.scales, _Author.attention, _Author.attention, _Author.masks]
