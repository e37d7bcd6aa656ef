"""A small spec for each construct."""

from torch.utils.flop_counter import FlopCounterMode

MIXTURE = """
params: {k: 2, n: 4}
inputs: {x: [5, 6]}
nodes:
  scores: {op: Linear, out_features: 4}
  odds:   {op: Softmax, dim: -1}
  best:   {op: TopK, k: k, dim: -1}
  mixed:  {op: Expert, from: x, experts: n, route: [best.indices, best.values], hidden: 7}
blocks:
  Expert:
    params: {hidden}
    nodes:
      up:   {op: Linear, out_features: hidden}
      act:  {op: Tanh}
      down: {op: Linear, out_features: x.features}
"""
RECURRENCE = """
params: {width: 3, out: 3}
inputs: {x: [5, 4]}
nodes:
  zero: {op: Constant, value: 0.0, shape: [width]}
  run:  {op: Cell, scan: x, from: zero}
outputs: [run.y, run.h]
blocks:
  Cell:
    inputs: [x, h]
    nodes:
      both: {op: Concat, from: [x, h], dim: 1}
      fc:   {op: Linear, out_features: out}
      new:  {op: Tanh}
      y:    {op: Mul, other: 2}
    outputs: {y: y, h: new}
"""
HEADS = """
inputs: {x: [4]}
nodes:
  body:  {op: Body}
  again: {op: Linear, from: body.side, out_features: 1, training_only: true}
  head:  {op: Linear, from: body.main, out_features: 2}
outputs: [head, again, body.side]
blocks:
  Body:
    nodes:
      side: {op: Linear, out_features: 3, training_only: true}
      main: {op: Linear, from: x, out_features: 5}
    outputs: [main, side]
"""
FUSION = """
inputs: {a: [3], b: [3], c: [3]}
nodes:
  two:   {op: Fuse, from: [a, b]}
  three: {op: Fuse, from: [two, b, c]}
blocks:
  Fuse:
    inputs: {xs: {many: true}}
    nodes:
      weight:  {op: Parameter, shape: [xs.count, 1], init: normal}
      stacked: {op: Stack, from: xs, dim: 1}
      scaled:  {op: Mul, from: [stacked, weight]}
      fused:   {op: Sum, dim: 1}
"""
LOOP = """
inputs: {x: [4]}
nodes:
  first: {op: Linear, out_features: 4, repeat: 3, frozen: i < 2}
  loop:  {op: Linear, out_features: 4, times: 3}
"""
EVERY_CONSTRUCT = {
    "experts": MIXTURE,
    "scan": RECURRENCE,
    "training_only": HEADS,
    "many": FUSION,
    "times": LOOP,
}


def counted_flops(model, *inputs):
    with FlopCounterMode(display=False) as counter:
        model(*inputs)
    return counter.get_total_flops()
