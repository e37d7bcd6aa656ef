nnspec: 1
name: resnet
title: ResNet-{layers}
doc: Sorts a {height} × {width} RGB image into {classes} classes. Each block learns a correction to its input.
source: He et al., Deep Residual Learning for Image Recognition, 2016
proof: torchvision, with random weights, and timm, with trained timm/resnet18.a1_in1k and timm/resnet50.a1_in1k
imports: [conv-blocks]

params:
  classes: 1000
  height: 224
  width: 224
  layers: 2 + sum(depths) * (3 if block == Bottleneck else 2)

variants:
  r18:  {block: BasicBlock, depths: [2, 2, 2, 2]}
  r34:  {block: BasicBlock, depths: [3, 4, 6, 3]}
  r50:  {block: Bottleneck, depths: [3, 4, 6, 3]}
  r101: {block: Bottleneck, depths: [3, 4, 23, 3]}

inputs:
  image: [3, height, width]

nodes:
  backbone: {op: ResNetBackbone, block: block, depths: depths}
  logits:   {op: Classifier, from: backbone.c5, classes: classes}

task:
  kind: classify
  crop_fraction: 0.95  # as for timm's a1 weights
  interpolation: bicubic
  mean: [0.485, 0.456, 0.406]
  std: [0.229, 0.224, 0.225]

blocks:
  ResNetBackbone:
    label: ResNet backbone
    notes:
      - The stem and the pool shrink each side fourfold before any block runs.
      - From C3 on, a stage's first block halves the map and doubles the width.
    params: {block: Bottleneck, depths: [3, 4, 6, 3]}
    nodes:
      stem: {op: ConvNorm, out: 64, k: 7, s: 2}
      pool: {op: MaxPool2d, kernel_size: 3, stride: 2, padding: 1}
      c2:   {op: block, repeat: "depths[0]", inner: 64, label: C2}
      c3:   {op: block, repeat: "depths[1]", inner: 128, s: 2 if i == 0 else 1, label: C3}
      c4:   {op: block, repeat: "depths[2]", inner: 256, s: 2 if i == 0 else 1, label: C4}
      c5:   {op: block, repeat: "depths[3]", inner: 512, s: 2 if i == 0 else 1, label: C5}
    outputs: [c2, c3, c4, c5]

  Classifier:
    params: {classes}
    nodes:
      pool: {op: AdaptiveAvgPool2d, output_size: 1, label: Global average}
      flat: {op: Flatten}
      fc:   {op: Linear, out_features: classes}

  BasicBlock:
    notes:
      - "{'The shape changes, so the input is projected to match.' if sum.shape != x.shape
         else 'The input is added back, so gradients have a direct path.'}"
    params: {inner, s: 1}
    nodes:
      conv1:      {op: ConvNorm, out: inner, k: 3, s: s}
      conv2:      {op: ConvNorm, out: inner, k: 3, act: Identity}
      projection: {op: ConvNorm, from: x, out: inner, s: s, act: Identity,
                   when: s > 1 or x.channels != inner}
      sum:        {op: Add, from: [conv2, projection]}
      act:        {op: ReLU}

  Bottleneck:
    notes:
      - "{'The shape changes, so the input is projected to match.' if sum.shape != x.shape
         else 'The costly 3×3 is the narrow part.'}"
    params: {inner, s: 1, out: 4 * inner}
    nodes:
      conv1:      {op: ConvNorm, out: inner}
      conv2:      {op: ConvNorm, out: inner, k: 3, s: s}   # the paper strides in conv1
      conv3:      {op: ConvNorm, out: out, act: Identity}
      projection: {op: ConvNorm, from: x, out: out, s: s, act: Identity,
                   when: s > 1 or x.channels != out}
      sum:        {op: Add, from: [conv3, projection]}
      act:        {op: ReLU}

weights:
  rename:              # name here: name in torchvision and timm
    backbone.stem.conv: conv1
    backbone.stem.bn: bn1
    backbone.c{n}: layer{n - 1}
    conv{n}.conv: conv{n}
    conv{n}.bn: bn{n}
    projection.conv: downsample.0
    projection.bn: downsample.1
    logits.fc: fc
  config:              # timm's. Its anti-aliased ResNets have the same tensors as these.
    num_features: {value: 2048 if block == Bottleneck else 512, identifies: true}
    architecture: {one_of: [resnet18, resnet26, resnet34, resnet50, resnet101, resnet152, resnet200]}
    global_pool:  {value: avg, also: model_args.global_pool}
    model_args.output_stride: 32
    model_args.act_layer:     relu
