nnspec: 1
name: mamba
title: Mamba {upper(variant)}
label: State-space language model
doc: >-
  Reads any number of tokens, and after each one scores all {vocabulary} tokens that could come next.
source: "Gu and Dao, Mamba: Linear-Time Sequence Modeling with Selective State Spaces, 2023 (arXiv:2312.00752)"
proof: transformers, with random weights
notes:
  - There is no attention, MLP or position. The past reaches a token through a state of fixed size.

params:
  length: 2048         # the number of tokens that shapes and FLOPs are given for
  vocabulary: 50280
  inner: 2 * embed
  state: 16            # numbers that each channel remembers
  kernel: 4
  rank: ceil(embed / 16)
  eps: 1e-5

variants:
  130m: {embed: 768,  depth: 24}
  370m: {embed: 1024, depth: 48}
  790m: {embed: 1536, depth: 48}
  1.4b: {embed: 2048, depth: 48}
  2.8b: {embed: 2560, depth: 64}

inputs:
  ids: {shape: [length], dtype: int, label: Token ids}

nodes:
  table:   {op: Parameter, shape: [vocabulary, embed], init: normal, std: 0.02, label: Token table}
  tokens:  {op: Lookup, from: [table, ids], label: Embed each token}
  layers:  {op: MambaBlock, repeat: depth}
  norm:    {op: RMSNorm, eps: eps}
  columns: {op: Transpose, from: table, dim0: 1, dim1: 2}
  logits:  {op: MatMul, from: [norm, columns], label: Score every token}

poster:
  table: [embed, depth, inner, state, rank]
  symbols: {embed: E, depth: n}

blocks:
  MambaBlock:
    label: Mamba block
    notes: [One branch mixes along the sequence. The other decides how much of it gets through.]
    inputs: {x: {label: Tokens}}
    nodes:
      norm:     {op: RMSNorm, eps: eps}
      in_proj:  {op: Linear, out_features: 2 * inner, bias: false, label: Linear up}
      halves:   {op: Chunk, chunks: 2, dim: -1, label: Signal and gate}
      local:    {op: CausalConv, from: halves.0}
      act:      {op: SiLU}
      ssm:      {op: SelectiveSSM}
      gate:     {op: SiLU, from: halves.1, label: Gate}
      gated:    {op: Mul, from: [ssm, gate]}
      out_proj: {op: Linear, out_features: embed, bias: false, label: Linear down}
      sum:      {op: Add, from: [x, out_proj]}

  CausalConv:
    label: Causal convolution
    doc: Each channel sees its last {kernel} tokens
    poster: {draw: box, kind: conv}
    nodes:
      channels: {op: Transpose, dim0: 1, dim1: 2}
      padded:   {op: ZeroPad1d, padding: [kernel - 1, 0]}
      conv:     {op: Conv1d, out_channels: inner, kernel_size: kernel, groups: inner}
      tokens:   {op: Transpose, dim0: 1, dim1: 2}

  SelectiveSSM:
    label: Selective state space
    poster: {kind: attention}
    notes:
      - "Δ, B and C come from the token, so it selects what to forget, write and read."
      - A is negative, so the state fades. A larger step Δ forgets more, and writes more.
    inputs: {x: {label: Signal x}}
    nodes:
      x_proj:  {op: Linear, out_features: rank + 2 * state, bias: false, label: Select}
      parts:   {op: Split, sizes: [rank, state, state], dim: -1, label: "Δ, B and C"}
      dt_proj: {op: Linear, from: parts.0, out_features: inner, bias_init: -4.6, label: Δ for each channel}   # so Δ starts near 0.01
      delta:   {op: Softplus, label: Step size Δ}
      a:       {op: DecayRates}
      empty:   {op: Constant, value: 0.0, shape: [inner, state], label: Empty state}
      run:     {op: StateStep, scan: [x, delta, parts.1, parts.2], from: [a, empty]}
      d:       {op: Parameter, shape: [inner], init: 1, label: Skip gain D}
      skip:    {op: Mul, from: [x, d]}
      y:       {op: Add, from: [run.y, skip]}

  DecayRates:
    label: Decay rates A
    doc: −exp of a learned table
    inputs: []
    poster: {draw: box, kind: weights}
    nodes:
      log:  {op: Parameter, shape: [inner, state]}
      size: {op: Exp}
      a:    {op: Neg}

  StateStep:
    label: Update and read the state
    doc: h = exp(Δ A) h + Δ x B, and y = h C
    inputs:
      x:     {label: Signal x}
      delta: {label: Step size Δ}
      b:     {label: Where to write B}
      c:     {label: Where to read C}
      a:     {label: Decay rates A}
      h:     {label: State h}
    nodes:
      column:  {op: Reshape, from: delta, shape: [-1, 1], label: As a column}
      rate:    {op: Mul, from: [column, a]}
      decay:   {op: Exp, label: Share to keep}
      kept:    {op: Mul, from: [decay, h]}
      dose:    {op: Mul, from: [x, delta]}
      written: {op: Einsum, from: [dose, b], equation: "bd,bn->bdn", label: Write}
      new:     {op: Add, from: [kept, written]}
      y:       {op: Einsum, from: [new, c], equation: "bdn,bn->bd", label: Read}
    outputs: {y, h: new}

weights:
  rename:              # name here: name in transformers
    table: backbone.embeddings.weight
    layers.{i}.norm: backbone.layers.{i}.norm
    layers.{i}: backbone.layers.{i}.mixer
    local.conv: conv1d
    ssm.a.log: A_log
    ssm.d: D
    ssm: ""
    norm: backbone.norm_f
  aliases: {lm_head.weight: table}
  layouts:
    original: {rename: {table: backbone.embedding.weight}}   # the authors' own files
  config:
    hidden_size:        {value: embed, identifies: true}
    model_type:         "'mamba'"
    state_size:         state
    layer_norm_epsilon: {value: eps, default: 1e-5}
    hidden_act:         {one_of: [silu, swish]}
