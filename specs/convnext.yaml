nnspec: 1
name: convnext
title: ConvNeXt-{upper(variant)}
doc: Sorts a {height} × {width} RGB image into {classes} classes.
source: Liu et al., A ConvNet for the 2020s, 2022
proof: torchvision, with random weights
imports: [blocks, conv-blocks]

params:
  classes: 1000
  height: 224
  width: 224
  stochastic_depth: 0.0    # the last block's chance of being skipped; the paper uses 0.1 to 0.5
  step: stochastic_depth / max(sum(depths) - 1, 1)

variants:              # `resized` is a photo's short side before the crop, for torchvision's weights
  t: {channels: 96,  depths: [3, 3, 9, 3],  resized: 236}
  s: {channels: 96,  depths: [3, 3, 27, 3], resized: 230}
  b: {channels: 128, depths: [3, 3, 27, 3], resized: 232}

inputs:
  image: [3, height, width]

nodes:
  backbone: {op: Backbone}
  logits:   {op: Classifier, from: backbone.c5}

task:
  kind: classify
  crop_fraction: 224 / resized
  mean: [0.485, 0.456, 0.406]
  std: [0.229, 0.224, 0.225]

poster:
  table: [channels, depths]
  symbols: {channels: C}

blocks:
  Backbone:
    notes: ["A transformer's layout, without attention."]
    nodes:
      patches: {op: Conv2d, out_channels: channels, kernel_size: 4, stride: 4, label: Embed 4 × 4 patches,
                <<: &start {weight_init: normal, weight_std: 0.02, bias_init: 0}}
      norm:    {op: ChannelNorm}
      c2:      {op: ConvNeXtBlock, repeat: "depths[0]", drop: step * i, label: C2}
      down3:   {op: Downsample}
      c3:      {op: ConvNeXtBlock, repeat: "depths[1]", drop: "step * (depths[0] + i)", label: C3}
      down4:   {op: Downsample}
      c4:      {op: ConvNeXtBlock, repeat: "depths[2]", drop: "step * (sum(depths[:2]) + i)", label: C4}
      down5:   {op: Downsample}
      c5:      {op: ConvNeXtBlock, repeat: "depths[3]", drop: "step * (sum(depths[:3]) + i)", label: C5}
    outputs: [c2, c3, c4, c5]

  Classifier:
    nodes:
      pool: {op: AdaptiveAvgPool2d, output_size: 1, label: Global average}
      flat: {op: Flatten}
      norm: {op: LayerNorm, eps: 1e-6}
      fc:   {op: Linear, out_features: classes, <<: *start}

  ConvNeXtBlock:
    label: ConvNeXt block
    notes:
      - "The 7×7 mixes positions, as attention would."
      - The two linear layers mix channels.
    params: {drop: 0.0}
    nodes:
      mix:    {op: Conv2d, out_channels: x.channels, kernel_size: 7, padding: 3, groups: x.channels, <<: *start}
      last:   {op: Permute, dims: [0, 2, 3, 1], label: Channels last}
      norm:   {op: LayerNorm, eps: 1e-6}
      fc1:    {op: Linear, out_features: 4 * x.channels, <<: *start}
      act:    {op: GELU}
      fc2:    {op: Linear, out_features: x.channels, <<: *start}
      first:  {op: Permute, dims: [0, 3, 1, 2], label: Channels first}
      gain:   {op: Parameter, shape: [x.channels, 1, 1], init: 1e-6, label: Layer scale}
      scaled: {op: Mul, from: [first, gain]}
      drop:   {op: StochasticDepth, when: stochastic_depth > 0, p: drop}
      sum:    {op: Add, from: [x, drop]}

  Downsample:
    notes: ["Half the size, twice the width."]
    nodes:
      norm: {op: ChannelNorm}
      conv: {op: Conv2d, out_channels: 2 * x.channels, kernel_size: 2, stride: 2, <<: *start}

weights:
  rename:              # name here: name in torchvision
    backbone.patches: features.0.0
    backbone.norm.norm: features.0.1
    backbone.down{n}.norm.norm: features.{2 * n - 4}.0
    backbone.down{n}.conv: features.{2 * n - 4}.1
    backbone.c{n}: features.{2 * n - 3}
    mix: block.0
    norm: block.2
    fc1: block.3
    fc2: block.5
    gain: layer_scale
    logits.norm: classifier.0
    logits.fc: classifier.2
