# Blocks to use from any spec, with `imports: [blocks]`. Each keeps its input's shape.
nnspec: 1
name: blocks

blocks:
  SqueezeExcite:
    doc: Reweights the channels of an image by their global average (Hu et al., 2018).
    params: {ratio: 4}
    nodes:
      pool:    {op: AdaptiveAvgPool2d, output_size: 1}
      squeeze: {op: Conv2d, out_channels: "max(1, x.channels // ratio)", kernel_size: 1}
      act:     {op: ReLU}
      excite:  {op: Conv2d, out_channels: x.channels, kernel_size: 1}
      gate:    {op: Sigmoid}
      scale:   {op: Mul, from: [x, gate]}

  CBAM:
    doc: Reweights the channels of an image, and then its positions (Woo et al., 2018).
    params: {ratio: 16, k: 7}
    nodes:
      channels:  {op: ChannelGate, ratio: ratio}
      positions: {op: SpatialGate, k: k}

  ChannelGate:
    label: Channel gate
    doc: One MLP scores each channel's average and its maximum.
    params: {ratio: 16}
    nodes:
      mean:   {op: Mean, dim: [2, 3]}
      peak:   {op: Amax, from: x, dim: [2, 3]}
      both:   {op: Stack, from: [mean, peak], dim: 1}
      scores: {op: MLP, hidden: "max(1, x.channels // ratio)", act: ReLU, bias: false}
      sum:    {op: Sum, dim: 1}
      gate:   {op: Sigmoid}
      column: {op: Reshape, shape: [-1, 1, 1]}
      scale:  {op: Mul, from: [x, column]}

  SpatialGate:
    label: Spatial gate
    doc: A convolution scores each position's average and its maximum.
    params: {k: 7}
    nodes:
      mean:  {op: Mean, dim: 1, keepdim: true}
      peak:  {op: Amax, from: x, dim: 1, keepdim: true}
      both:  {op: Concat, from: [mean, peak], dim: 1}
      conv:  {op: Conv2d, out_channels: 1, kernel_size: k, padding: k // 2, bias: false}
      gate:  {op: Sigmoid}
      scale: {op: Mul, from: [x, gate]}

  MLP:
    doc: Two linear layers over the last axis.
    params: {hidden: 4 * x.features, out: x.features, act: GELU, bias: true}
    nodes:
      fc1: {op: Linear, out_features: hidden, bias: bias}
      act: {op: act}
      fc2: {op: Linear, out_features: out, bias: bias}

  MultiHeadAttention:
    label: "{'Cross' if context.given else 'Causal self' if causal else 'Self'}-attention"
    doc: Each token gathers from the tokens of a context, or else from its own (Vaswani et al., 2017).
    params: {heads, bias: true, causal: false, dropout: 0.0}
    inputs: {x, context: {optional: true}, mask: {optional: true}}
    nodes:
      source:   {op: Identity, from: context, when: context.given, else: x}
      q_proj:   {op: Linear, from: x, out_features: x.features, bias: bias, label: Linear Q}
      q:        {op: SplitHeads, heads: heads}
      k_proj:   {op: Linear, from: source, out_features: x.features, bias: bias, label: Linear K}
      k:        {op: SplitHeads, heads: heads}
      v_proj:   {op: Linear, from: source, out_features: x.features, bias: bias, label: Linear V}
      v:        {op: SplitHeads, heads: heads}
      k_t:      {op: Transpose, from: k, dim0: 2, dim1: 3}
      scores:   {op: MatMul, from: [q, k_t], label: MatMul Q K-transpose}
      scaled:   {op: Div, other: sqrt(q.features), label: "Scale by 1 / √{q.features}"}
      masked:   {op: Add, from: [scaled, mask], when: mask.given}
      earlier:  {op: HideLaterKeys, when: causal}
      odds:     {op: Softmax, dim: -1, label: Softmax over keys}
      kept:     {op: Dropout, when: dropout > 0, p: dropout}
      mixed:    {op: MatMul, from: [kept, v], label: MatMul attention × V}
      merged:   {op: MergeHeads}
      out_proj: {op: Linear, out_features: x.features, bias: bias, label: Linear output}

  HideLaterKeys:
    label: Causal mask
    doc: No token sees a later one
    poster: {draw: box, kind: math}
    nodes:               # before a softmax, this compiles to `is_causal`, and no mask is made
      keys:    {op: Arange, end: "x.shape[-1]"}
      queries: {op: Arange, end: "x.shape[-2]"}
      column:  {op: Reshape, shape: [-1, 1]}
      later:   {op: Lt, from: [column, keys]}
      mask:    {op: Where, input: -.inf, other: 0.0}
      hidden:  {op: Add, from: [x, mask]}

  ImageAttention:
    label: Image self-attention
    doc: Self-attention between the positions of an image, added to it.
    params: {heads: 4}
    nodes:
      tokens:    {op: Tokens}
      norm:      {op: LayerNorm}
      attention: {op: MultiHeadAttention, heads: heads}
      swap:      {op: Transpose, dim0: 1, dim1: 2}
      image:     {op: Reshape, shape: "x.shape[1:]"}
      sum:       {op: Add, from: [x, image]}

  # These three change the shape: they are the plumbing that attention needs.
  Tokens:
    label: Flatten to tokens
    nodes:
      flat: {op: Flatten, start_dim: 2}
      swap: {op: Transpose, dim0: 1, dim1: 2}

  SplitHeads:
    label: Reshape heads
    params: {heads}
    nodes:
      split: {op: Unflatten, dim: 2, unflattened_size: [heads, -1]}
      swap:  {op: Transpose, dim0: 1, dim1: 2}

  MergeHeads:
    label: Merge heads
    nodes:
      swap: {op: Transpose, dim0: 1, dim1: 2}
      flat: {op: Flatten, start_dim: 2}
