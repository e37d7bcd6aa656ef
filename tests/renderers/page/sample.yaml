nnspec: 1
name: sample
title: Sample-{variant}
doc: Mixes features.
source: A note at https://example.org/sample.
variants:
  s: {width: 8, depth: 2, extra: false}
  m: {width: 16, depth: 3, extra: true}
inputs:
  image: [3, 8, 8]
nodes:
  body: {op: Body}
  head: {op: Head, from: [body.b1, body.b2]}
blocks:
  Body:
    nodes:
      b1: {op: Unit, out: width, label: B1, doc: The first unit.}
      deep: {op: Unit, out: width, repeat: depth}
      b2:
        op: Unit
        out: 2 * width
        label: B2
    outputs: [b1, b2]
  Head:
    inputs: [b1, b2]
    nodes:
      join: {op: Concat, from: [b1, b2], dim: 1}
      gate: {op: Gate, when: extra}
      flat: {op: Flatten}
      logits: {op: Linear, out_features: 10}
  Unit:
    doc: Convolves, then rectifies.
    params: {out}
    nodes:
      conv: {op: Conv2d, out_channels: out, kernel_size: 3, padding: 1, bias: false}
      act: {op: ReLU}
  Gate:
    nodes:
      odds: {op: Sigmoid}
      scale: {op: Mul, from: [x, odds]}
