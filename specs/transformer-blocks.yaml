# What transformers have in common, for `imports: [blocks, transformer-blocks]`.
nnspec: 1
name: transformer-blocks
imports: [blocks]

blocks:
  TransformerBlock:
    label: Transformer block
    notes:
      - Attention moves information between tokens; the MLP works on each token alone.
      - Each branch starts with a norm, so the residual path is a plain sum.
    params:
      heads:
      hidden: 4 * x.features
      act: GELU
      eps: 1e-5
      layer_scale: none      # the gains' first value, if it has them
      causal: false
      dropout: 0.0
      attention_dropout: 0.0
      stochastic_depth: 0.0
    inputs: {x: {label: Tokens}, mask: {label: Mask, optional: true}}
    nodes:
      norm1:     {op: LayerNorm, eps: eps}
      attention: {op: MultiHeadAttention, from: [norm1, none, mask], heads: heads, causal: causal, dropout: attention_dropout}
      scale1:    {op: LayerScale, when: layer_scale != none, init: layer_scale}
      drop1:     {op: Dropout, when: dropout > 0, p: dropout}
      branch1:   {op: StochasticDepth, when: stochastic_depth > 0, p: stochastic_depth}
      sum1:      {op: Add, from: [x, branch1]}
      norm2:     {op: LayerNorm, eps: eps}
      mlp:       {op: MLP, hidden: hidden, act: act}
      scale2:    {op: LayerScale, when: layer_scale != none, init: layer_scale}
      drop2:     {op: Dropout, when: dropout > 0, p: dropout}
      branch2:   {op: StochasticDepth, when: stochastic_depth > 0, p: stochastic_depth}
      sum2:      {op: Add, from: [sum1, branch2]}

  LayerScale:
    label: Layer scale
    doc: One learned gain per channel
    params: {init: 1e-5}
    nodes:
      gain:   {op: Parameter, shape: [x.features], init: init}
      scaled: {op: Mul, from: [x, gain]}

  # The core of attention, for blocks that prepare their own queries, keys and values.
  Attend:
    label: Dot-product attention
    notes: ["Each query takes a mean of the values, weighted by how well it matches their keys."]
    params:
      causal: false
      dropout: 0.0
      group: 1               # how many query heads share each head of keys and values
    inputs: {q: {label: Queries}, k: {label: Keys}, v: {label: Values}, mask: {label: Added to scores, optional: true}}
    nodes:
      keys:    {op: RepeatInterleave, from: k, when: group > 1, repeats: group, dim: -3, label: Share each key head}
      values:  {op: RepeatInterleave, from: v, when: group > 1, repeats: group, dim: -3, label: Share each value head}
      k_t:     {op: Transpose, from: keys, dim0: -2, dim1: -1}
      scores:  {op: MatMul, from: [q, k_t], label: MatMul Q K-transpose}
      scaled:  {op: Div, other: sqrt(q.features), label: "Scale by 1 / √{q.features}"}
      masked:  {op: Add, from: [scaled, mask], when: mask.given}
      earlier: {op: HideLaterKeys, when: causal}
      odds:    {op: Softmax, dim: -1, label: Softmax over keys}
      kept:    {op: Dropout, when: dropout > 0, p: dropout}
      mixed:   {op: MatMul, from: [kept, values], label: MatMul attention × V}

  CausalMask:
    label: Causal mask
    doc: No token sees a later one
    inputs: [positions]
    nodes:
      query:  {op: Reshape, shape: [-1, 1]}
      future: {op: Lt, from: [query, positions]}
      mask:   {op: Where, input: -.inf, other: 0.0}

  Frequencies:
    label: Frequencies
    doc: A geometric series, from 1 down
    params: {count, base: 10000}
    inputs: []
    poster: {draw: box, kind: weights}
    nodes:
      index:    {op: Arange, end: count, dtype: precise}   # half precision would garble the angles
      exponent: {op: Mul, other: -log(base) / count}
      rates:    {op: Exp}

  ClassToken:
    label: Select the class token
    nodes:
      first: {op: Slice, dim: 1, stop: 1}
      flat:  {op: Flatten}

  TokenPyramid:
    label: Tokens to maps
    doc: Drops the class token, and resizes the grid of patches to strides 8, 16 and 32.
    params: {patch}
    inputs: {tokens: {label: Tokens}, image: {label: Image}}
    nodes:
      patches: {op: Slice, dim: 1, start: 1}
      swap:    {op: Transpose, dim0: 1, dim1: 2}
      grid:    {op: Reshape, shape: [tokens.features, "image.shape[2] // patch", "image.shape[3] // patch"]}
      c3:      {op: Upsample, from: grid, size: ["image.shape[2] // 8", "image.shape[3] // 8"], mode: bilinear}
      c4:      {op: Upsample, from: grid, size: ["image.shape[2] // 16", "image.shape[3] // 16"], mode: bilinear}
      c5:      {op: Upsample, from: grid, size: ["image.shape[2] // 32", "image.shape[3] // 32"], mode: bilinear}
    outputs: [c3, c4, c5]

  Positions:
    label: Count positions
    doc: "0, 1, 2 … one for each token"
    params: {limit}
    inputs: [ids]
    poster: {draw: box, kind: layout}
    nodes:
      every:   {op: Arange, end: limit}
      used:    {op: Slice, dim: 1, stop: "ids.shape[1]"}
      checked: {op: Reshape, shape: ["ids.shape[1]"]}   # refuses more ids than the limit
