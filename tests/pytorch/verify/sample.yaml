# A small model with one of most things. Nearly every tensor is 4 × 4, so faults keep their shapes.
nnspec: 1
name: sample
inputs:
  image: [4, 2, 2]
  other: [4, 4]
shared:
  tied: {op: Linear, out_features: 4}
nodes:
  conv:     {op: Conv2d, out_channels: 4, kernel_size: 3, padding: 1}
  bn:       {op: BatchNorm2d, eps: 0.002}
  act:      {op: SiLU}
  residual: {op: Add, from: [conv, act]}
  flat:     {op: Flatten, start_dim: 2}
  halves:   {op: Chunk, chunks: 2, dim: 1}
  window:   {op: Slice, from: other, dim: 1, start: 1, stop: 3}
  gap:      {op: Sub, from: [halves.0, window]}
  join:     {op: Concat, from: [gap, halves.1], dim: 1}
  offsets:  {op: Constant, value: [0.25, 0.5, 0.75, 1.5]}
  shifted:  {op: Add, from: [join, offsets]}
  steps:    {op: Arange, start: 11, end: 15}
  ramp:     {op: Div, from: [shifted, steps]}
  gain:     {op: Parameter, shape: [4], init: normal}
  gained:   {op: Mul, from: [ramp, gain]}
  first:    {use: tied}
  allowed:  {op: Gt, from: other, other: 0.125}
  mask:     {op: Where, input: 0.0, other: -7.0}
  layers:   {op: Attention, from: [first, mask], repeat: 2}
  second:   {use: tied}
  left:     {op: Dropout, p: 0.25}
  right:    {op: Dropout, from: second, p: 0.25}
  mixed:    {op: Einsum, from: [left, right], equation: "bij,bjk->bik"}
  scaled:   {op: Mul, other: 3.5}
  labels:   {op: Argmax, dim: 1}
outputs:
  scaled: scaled
  mixed: mixed
  labels: labels
blocks:
  Attention:
    inputs: [x, mask]
    nodes:
      query:  {op: Linear, from: x, out_features: 4}
      key:    {op: Linear, from: x, out_features: 4}
      turned: {op: Transpose, dim0: 1, dim1: 2}
      scores: {op: MatMul, from: [query, turned]}
      cooled: {op: Mul, other: 0.375}
      masked: {op: Add, from: [cooled, mask]}
      odds:   {op: Softmax, dim: -1}
      values: {op: MatMul, from: [odds, x]}
