nnspec: 1
name: convnext
title: ConvNeXt-{upper(variant)}
doc: Sorts a {height} × {width} RGB image into {classes} classes, with convolutions arranged like a transformer.
source: Liu et al., A ConvNet for the 2020s, 2022
imports: [blocks, conv-blocks]

params:
  classes: 1000
  height: 224
  width: 224

variants:
  t: {channels: 96,  depths: [3, 3, 9, 3]}
  s: {channels: 96,  depths: [3, 3, 27, 3]}
  b: {channels: 128, depths: [3, 3, 27, 3]}

inputs:
  image: [3, height, width]

nodes:
  backbone: {op: Backbone}
  logits:   {op: Classifier}

poster:
  symbols: {channels: C}

blocks:
  Backbone:
    notes: [Blocks keep the shape. Only the layers between the stages change it.]
    nodes:
      patches: {op: Conv2d, out_channels: channels, kernel_size: 4, stride: 4, label: Embed 4 × 4 patches}
      norm:    {op: ChannelNorm}
      c2:      {op: ConvNeXtBlock, repeat: "depths[0]", label: C2}
      down3:   {op: Downsample}
      c3:      {op: ConvNeXtBlock, repeat: "depths[1]", label: C3}
      down4:   {op: Downsample}
      c4:      {op: ConvNeXtBlock, repeat: "depths[2]", label: C4}
      down5:   {op: Downsample}
      c5:      {op: ConvNeXtBlock, repeat: "depths[3]", label: C5}

  Classifier:
    nodes:
      pool: {op: AdaptiveAvgPool2d, output_size: 1, label: Global average}
      flat: {op: Flatten}
      norm: {op: LayerNorm, eps: 1e-6}
      fc:   {op: Linear, out_features: classes}

  ConvNeXtBlock:
    label: ConvNeXt block
    notes:
      - The depthwise convolution mixes positions, as attention would. The MLP mixes channels.
    nodes:
      mix:    {op: Conv2d, out_channels: x.channels, kernel_size: 7, padding: 3, groups: x.channels}
      last:   {op: Permute, dims: [0, 2, 3, 1], label: Channels last}
      norm:   {op: LayerNorm, eps: 1e-6}
      mlp:    {op: MLP}
      gain:   {op: Parameter, shape: [x.channels], init: 1e-6, label: Layer scale}
      scaled: {op: Mul, from: [mlp, gain]}
      first:  {op: Permute, dims: [0, 3, 1, 2], label: Channels first}
      sum:    {op: Add, from: [x, first]}

  Downsample:
    notes: [Halves the map and doubles the width.]
    nodes:
      norm: {op: ChannelNorm}
      conv: {op: Conv2d, out_channels: 2 * x.channels, kernel_size: 2, stride: 2}

weights:
  rename:              # name here: name in torchvision
    backbone.patches: features.0.0
    backbone.norm.norm: features.0.1
    backbone.down{n}.norm.norm: features.{2 * n - 4}.0
    backbone.down{n}.conv: features.{2 * n - 4}.1
    backbone.c{n}: features.{2 * n - 3}
    mix: block.0
    norm: block.2
    mlp.fc1: block.3
    mlp.fc2: block.5
    gain: layer_scale
    logits.norm: classifier.0
    logits.fc: classifier.2
