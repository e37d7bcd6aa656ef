nnspec: 1
name: parent
params: {classes: 5}
variants:
  s: {width: 4, depth: 2}
inputs:
  image: [3, 8, 8]
nodes:
  stem:   {op: Conv2d, out_channels: width, kernel_size: 3, stride: 2, padding: 1}
  body:   {op: Residual, repeat: depth}
  pool:   {op: AdaptiveAvgPool2d, output_size: 1}
  flat:   {op: Flatten}
  logits: {op: Linear, out_features: classes}
blocks:
  Residual:
    nodes:
      conv: {op: Conv2d, out_channels: x.channels, kernel_size: 3, padding: 1, bias: false}
      bn:   {op: BatchNorm2d}
      act:  {op: SiLU}
      sum:  {op: Add, from: [x, act]}
