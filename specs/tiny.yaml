nnspec: 1
name: tiny
title: Tiny-{upper(variant)}
doc: A small residual classifier, to learn the language from.
params: {classes: 10, size: 64}
variants:
  s: {channels: 16, depth: 2}
  m: {channels: 32, depth: 4}

inputs:
  image: [3, size, size]

nodes:
  stem:   {op: Conv, out: channels, s: 2}
  body:   {op: Residual, repeat: depth}
  pool:   {op: AdaptiveAvgPool2d, output_size: 1}
  flat:   {op: Flatten}
  logits: {op: Linear, out_features: classes}

blocks:
  Residual:
    nodes:
      a:   {op: Conv, out: x.channels}
      b:   {op: Conv, out: x.channels}
      sum: {op: Add, from: [x, b]}
  Conv:
    params: {out, s: 1}
    nodes:
      conv: {op: Conv2d, out_channels: out, kernel_size: 3,
             stride: s, padding: 1, bias: false}
      bn:   {op: BatchNorm2d}
      act:  {op: SiLU}
