nnspec: 1
name: swin
title: Swin-{upper(variant)}
label: Shifted-window transformer
doc: >-
  Picks one of {classes} classes for a {height} × {width} image. Attention stays inside
  {window} × {window} windows, so its cost grows only in step with the image's area.
source: "Liu et al., Swin Transformer: Hierarchical Vision Transformer using Shifted Windows, 2021 (arXiv:2103.14030)"
proof: torchvision, with random weights
notes:
  - Maps are height × width × channels throughout.
  - As in a ConvNet, each stage halves the resolution and doubles the channels.
imports: [blocks, transformer-blocks]

params:
  classes: 1000
  height: 224
  width: 224
  patch: 4
  window: 7
  head_width: 32
  stochastic_depth: 0.0  # of the last block; it grows evenly from 0 in the first
  drop_step: stochastic_depth / (2 * sum(pairs) - 1)
  span: 2 * window - 1   # offsets between two cells of a window, along one axis

variants:
  t: {embed: 96,  pairs: [1, 1, 3, 1]}
  s: {embed: 96,  pairs: [1, 1, 9, 1]}
  b: {embed: 128, pairs: [1, 1, 9, 1]}

inputs:
  image: [3, height, width]

nodes:
  patches:    &patches {op: Conv2d, out_channels: embed, kernel_size: patch, stride: patch, label: Embed each patch}
  last:       &last {op: Permute, dims: [0, 2, 3, 1], label: Channels last}
  patch_norm: &patch_norm {op: LayerNorm}
  stage1:     &stage1 {op: BlockPair, repeat: "pairs[0]", drop: 2 * drop_step * i, label: Stage 1}
  merge1:     &merge1 {op: PatchMerging}
  stage2:     &stage2 {op: BlockPair, repeat: "pairs[1]", drop: "2 * drop_step * (pairs[0] + i)", label: Stage 2}
  merge2:     &merge2 {op: PatchMerging}
  stage3:     &stage3 {op: BlockPair, repeat: "pairs[2]", drop: "2 * drop_step * (sum(pairs[:2]) + i)", label: Stage 3}
  merge3:     &merge3 {op: PatchMerging}
  stage4:     &stage4 {op: BlockPair, repeat: "pairs[3]", drop: "2 * drop_step * (sum(pairs[:3]) + i)", label: Stage 4}
  norm:       {op: LayerNorm}
  pool:       {op: Mean, dim: [1, 2], label: Mean over positions}
  logits:     {op: Linear, out_features: classes, weight_init: normal, weight_std: 0.02, bias_init: 0, label: Classifier}

task:
  kind: classify
  crop_fraction: 224 / (232 if variant == 't' else 246 if variant == 's' else 238)   # torchvision's
  interpolation: bicubic
  mean: [0.485, 0.456, 0.406]
  std: [0.229, 0.224, 0.225]

poster:
  table: [embed, pairs]
  symbols: {embed: C}

blocks:
  SwinBackbone:        # the model's own nodes, for other specs to import
    label: Swin backbone
    export: true
    nodes:
      patches:    *patches
      last:       *last
      patch_norm: *patch_norm
      stage1:     *stage1
      merge1:     *merge1
      stage2:     *stage2
      merge2:     *merge2
      stage3:     *stage3
      merge3:     *merge3
      stage4:     *stage4
      c2:         {op: Permute, from: stage1, dims: [0, 3, 1, 2], label: Channels first}
      c3:         {op: Permute, from: stage2, dims: [0, 3, 1, 2], label: Channels first}
      c4:         {op: Permute, from: stage3, dims: [0, 3, 1, 2], label: Channels first}
      c5:         {op: Permute, from: stage4, dims: [0, 3, 1, 2], label: Channels first}
    outputs: [c2, c3, c4, c5]

  BlockPair:
    label: Pair of blocks
    notes:
      - >-
        {"The second block's windows straddle the first's, so information crosses their borders."
        if window > 1 and max(height, width) // patch > window else 'No window can straddle another, so neither block shifts.'}
    params: {drop}
    nodes:
      regular: {op: SwinBlock, shift: 0, drop: drop, label: Regular Swin block}
      shifted: {op: SwinBlock, shift: window // 2, drop: drop + drop_step,
                label: "{'Shifted' if window > 1 and max(height, width) // patch > window else 'Regular'} Swin block"}

  SwinBlock:
    label: Swin block
    params: {shift, drop}
    nodes:
      norm1:   {op: LayerNorm}
      windows: {op: Windowed, shift: shift, label: Attention in windows}
      branch1: {op: StochasticDepth, when: drop > 0, p: drop}
      sum1:    {op: Add, from: [x, branch1]}
      norm2:   {op: LayerNorm}
      mlp:     {op: MLP}
      branch2: {op: StochasticDepth, when: drop > 0, p: drop}
      sum2:    {op: Add, from: [sum1, branch2]}

  Windowed:
    label: "Attention in {'shifted ' if up or left else ''}windows"
    poster: {kind: attention}
    params:
      shift: 0
      up: shift if x.shape[1] > window else 0    # a lone window has no neighbour to reach
      left: shift if x.shape[2] > window else 0
    nodes:
      padded:    {op: PadTo, multiple: window, when: "x.shape[1] % window + x.shape[2] % window > 0"}
      rolled:    {op: Roll, when: up + left > 0, shifts: [-up, -left], dims: [1, 2], label: Roll up and left}
      windows:   {op: Partition}
      bias:      {op: RelativeBias, heads: x.features // head_width}
      seams:     {op: SeamMask, when: up + left > 0, else: none, size: "padded.shape[1:3]", up: up, left: left}
      masked:    {op: Add, from: [bias, seams], when: seams.given}
      attention: {op: WindowAttention, from: [windows, masked]}
      joined:    {op: Unpartition, size: "padded.shape[1:3]"}
      restored:  {op: Roll, when: up + left > 0, shifts: [up, left], dims: [1, 2], label: Roll back}
      cropped:
        op: ZeroPad3d
        when: padded.shape != x.shape
        padding: [0, 0, 0, "x.shape[2] - padded.shape[2]", 0, "x.shape[1] - padded.shape[1]"]
        label: Crop the padding

  PadTo:
    label: Pad to a multiple of {multiple}
    params: {multiple}
    nodes:
      padded: {op: ZeroPad3d, padding: [0, 0, 0, "-x.shape[2] % multiple", 0, "-x.shape[1] % multiple"]}

  Partition:
    label: Cut into windows
    nodes:
      cut:     {op: Reshape, shape: ["x.shape[1] // window", window, "x.shape[2] // window", window, x.features]}
      grouped: {op: Transpose, dim0: 2, dim1: 3}
      windows: {op: Reshape, shape: [-1, window * window, x.features]}

  Unpartition:
    label: Join the windows
    params: {size}
    nodes:
      grouped: {op: Reshape, shape: ["size[0] // window", "size[1] // window", window, window, x.features]}
      cut:     {op: Transpose, dim0: 2, dim1: 3}
      image:   {op: Reshape, shape: "size + [x.features]"}

  WindowAttention:
    label: Multi-head attention
    notes: ["The first axis counts windows. They share weights, and never see each other."]
    poster: {kind: attention}
    inputs: {x: {label: Windows}, bias: {label: Bias and mask}}
    nodes:
      qkv:    {op: Linear, out_features: 3 * x.features, weight_init: normal, weight_std: 0.02, bias_init: 0, label: "Linear Q, K and V"}
      split:  {op: Unflatten, dim: 3, unflattened_size: [-1, head_width]}
      heads:  {op: Transpose, dim0: 2, dim1: 3, label: Reshape heads}
      parts:  {op: Chunk, chunks: 3, dim: 2, label: "Split into Q, K and V"}
      mixed:  {op: Attend, from: [parts.0, parts.1, parts.2, bias]}
      swap:   {op: Transpose, dim0: 2, dim1: 3}
      merged: {op: Flatten, start_dim: 3, label: Merge heads}
      proj:   {op: Linear, out_features: x.features, weight_init: normal, weight_std: 0.02, bias_init: 0, label: Linear output}

  RelativeBias:
    label: Relative position bias
    notes: ["Each head learns one number for each of the {span} × {span} offsets between two cells of a window."]
    params: {heads}
    inputs: []
    poster: {draw: panel, kind: weights}
    nodes:
      table:  {op: Parameter, shape: [span * span, heads], init: normal, std: 0.02, label: Bias for each offset}
      cells:  {op: CellNumbers}
      query:  {op: Reshape, shape: [-1, 1], label: As a column}
      offset: {op: Sub, from: [query, cells], label: Query minus key}
      index:  {op: Add, other: span * span // 2, label: Centre on the table}
      picked: {op: Lookup, from: [table, index]}
      bias:   {op: Permute, dims: [0, 3, 1, 2], label: Heads first}

  CellNumbers:
    label: Number the cells
    doc: "{span} × row + column"
    inputs: []
    poster: {draw: box, kind: weights}
    nodes:
      starts:  {op: Arange, end: window * span, step: span}
      rows:    {op: Reshape, shape: [window, 1]}
      columns: {op: Arange, end: window}
      cells:   {op: Add, from: [rows, columns]}
      flat:    {op: Flatten}

  SeamMask:
    label: Seam mask
    notes: ["Rolling brings opposite edges into one window. The mask keeps them apart."]
    poster: {kind: weights}
    params: {size, up, left}
    inputs: []
    nodes:
      regions: {op: Regions, size: size, up: up, left: left}
      windows: {op: Partition}
      query:   {op: Unflatten, dim: 1, unflattened_size: [-1, 1], label: Add an axis for heads}
      key:     {op: Transpose, dim0: 3, dim1: 4}
      apart:   {op: Ne, from: [query, key], label: In different regions}
      mask:    {op: Where, input: -100.0, other: 0.0, label: Hide from each other}

  Regions:
    label: Number the regions
    doc: By whether the row and the column wrapped round
    params: {size, up, left}
    inputs: []
    poster: {draw: box, kind: weights}
    nodes:
      row:          {op: Arange, end: "size[0]"}
      row_wraps:    {op: Ge, other: "size[0] - up"}
      row_code:     {op: Where, input: 2.0, other: 0.0}
      upright:      {op: Reshape, shape: [-1, 1]}
      column:       {op: Arange, end: "size[1]"}
      column_wraps: {op: Ge, other: "size[1] - left"}
      column_code:  {op: Where, input: 1.0, other: 0.0}
      code:         {op: Add, from: [upright, column_code]}
      image:        {op: Reshape, shape: "size + [1]"}

  PatchMerging:
    label: Patch merging
    nodes:
      padded:    {op: PadTo, multiple: 2, when: "x.shape[1] % 2 + x.shape[2] % 2 > 0"}
      stacked:   {op: StackNeighbours}
      norm:      {op: LayerNorm}
      reduction: {op: Linear, out_features: 2 * x.features, bias: false, weight_init: normal, weight_std: 0.02}

  StackNeighbours:
    label: Stack each 2 × 2 group
    nodes:
      cut:     {op: Reshape, shape: ["x.shape[1] // 2", 2, "x.shape[2] // 2", 2, x.features]}
      grouped: {op: Permute, dims: [0, 1, 3, 4, 2, 5]}
      stacked: {op: Flatten, start_dim: 3}

weights:
  rename:              # name here: name in torchvision
    patches: features.0.0
    patch_norm: features.0.2
    stage{n}.{i}.regular: features.{2 * n - 1}.{2 * i}
    stage{n}.{i}.shifted: features.{2 * n - 1}.{2 * i + 1}
    merge{n}: features.{2 * n}
    windows.attention: attn
    windows.bias.table: attn.relative_position_bias_table
    fc{n}: "{3 * (n - 1)}"
    logits: head
  ignore: [relative_position_index]
