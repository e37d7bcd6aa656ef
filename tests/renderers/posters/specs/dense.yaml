nnspec: 1
name: dense
params: {growth: 32}
inputs: {x: [64, 56, 56]}
nodes:
  l1: {op: Layer}
  c1: {op: Concat, from: [x, l1], dim: 1}
  l2: {op: Layer}
  c2: {op: Concat, from: [x, l1, l2], dim: 1}
  l3: {op: Layer}
  c3: {op: Concat, from: [x, l1, l2, l3], dim: 1}
  l4: {op: Layer}
  c4: {op: Concat, from: [x, l1, l2, l3, l4], dim: 1}
blocks:
  Layer:
    nodes:
      bn1:   {op: BatchNorm2d}
      act1:  {op: ReLU}
      conv1: {op: Conv2d, out_channels: 4 * growth, kernel_size: 1, bias: false}
      bn2:   {op: BatchNorm2d}
      act2:  {op: ReLU}
      conv2: {op: Conv2d, out_channels: growth, kernel_size: 3, padding: 1, bias: false}
