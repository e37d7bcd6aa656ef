nnspec: 1
name: rtdetr
title: RT-DETR-{upper(variant)}
label: Real-time detection transformer
doc: >-
  Finds objects of {classes} classes in a {height} × {width} RGB image. The {queries} most promising
  cells become queries, and each refines one box, so there is no NMS.
source: "Zhao et al., DETRs Beat YOLOs on Real-time Object Detection, 2024 (arXiv:2304.08069)"
proof: libreyolo, with random weights
imports: [blocks, conv-blocks, transformer-blocks]

params:
  classes: 80
  height: 640          # both multiples of 32
  width: 640
  queries: 300
  embed: 256
  heads: 8
  hidden: 1024
  points: 4            # that each head samples on each level
  prior: -log(99)      # the logit of 1%, where every class starts

variants:
  r18: {block: BasicBlock, depths: [2, 2, 2, 2], fusion: embed // 2, decoder_depth: 3}
  r50: {block: Bottleneck, depths: [3, 4, 6, 3], fusion: embed,      decoder_depth: 6}

inputs:
  image: {shape: [3, height, width], label: Image}

shared:
  box_position: {op: MLP, hidden: 2 * embed, out: embed, act: ReLU}

nodes:
  backbone: {op: Backbone}
  pyramid:  {op: Encoder, from: [backbone.c3, backbone.c4, backbone.c5]}
  chosen:   {op: Selection, from: pyramid}
  decoded:  {op: Decoder, from: [chosen.content, chosen.proposed, chosen.memory, pyramid, image]}

outputs:
  logits: decoded.logits
  boxes: decoded.boxes
  predictions: decoded.predictions
  proposals: chosen.proposals
  early: decoded.early
  denoising: decoded.denoising

task: {kind: detect, output: predictions, fit: stretch, resizer: opencv, nms: false}

blocks:
  Backbone:
    label: ResNet-D backbone
    notes: ["Unlike in a plain ResNet, the stem is three 3×3s, and shortcuts pool instead of striding."]
    nodes:
      stem1: {op: ConvNorm, out: 32, k: 3, s: 2}
      stem2: {op: ConvNorm, out: 32, k: 3}
      stem3: {op: ConvNorm, out: 64, k: 3}
      pool:  {op: MaxPool2d, kernel_size: 3, stride: 2, padding: 1}
      c2:    {op: block, repeat: "depths[0]", inner: 64, first: i == 0, s: 1, label: C2}
      c3:    {op: block, repeat: "depths[1]", inner: 128, first: i == 0, label: C3}
      c4:    {op: block, repeat: "depths[2]", inner: 256, first: i == 0, label: C4}
      c5:    {op: block, repeat: "depths[3]", inner: 512, first: i == 0, label: C5}
    outputs: [c3, c4, c5]

  Encoder:
    label: Hybrid encoder
    notes:
      - Attention runs on the smallest map alone. Convolutions carry its result to the others.
      - P3, P4 and P5 make up the pyramid.
    inputs: {c3: {label: C3}, c4: {label: C4}, c5: {label: C5}}
    nodes:
      s3:       {op: ConvNorm, from: c3, out: embed, act: Identity}
      s4:       {op: ConvNorm, from: c4, out: embed, act: Identity}
      s5:       {op: ConvNorm, from: c5, out: embed, act: Identity}
      aifi:     {op: AIFI}
      lateral5: {op: ConvNorm, out: embed, act: SiLU}
      up4:      {op: Upsample, scale_factor: 2, mode: nearest}
      with_s4:  {op: Concat, from: [up4, s4], dim: 1}
      n4:       {op: Fusion}
      lateral4: {op: ConvNorm, out: embed, act: SiLU}
      up3:      {op: Upsample, scale_factor: 2, mode: nearest}
      with_s3:  {op: Concat, from: [up3, s3], dim: 1}
      p3:       {op: Fusion, label: P3}
      down4:    {op: ConvNorm, out: embed, k: 3, s: 2, act: SiLU}
      with_l4:  {op: Concat, from: [down4, lateral4], dim: 1}
      p4:       {op: Fusion, label: P4}
      down5:    {op: ConvNorm, out: embed, k: 3, s: 2, act: SiLU}
      with_l5:  {op: Concat, from: [down5, lateral5], dim: 1}
      p5:       {op: Fusion, label: P5}
    outputs: [p3, p4, p5]

  Selection:
    label: Query selection
    notes: ["Every cell proposes a class and a box. The {queries} surest start the decoder."]
    inputs: [maps]
    nodes:
      project:   {op: ConvNorm, each: maps, out: embed, act: Identity}
      tokens:    {op: Tokens, each: project}
      memory:    {op: Concat, dim: 1, label: Join the levels}
      anchors:   {op: Anchors, from: maps}
      inner:     {op: MaskedFill, from: [memory, anchors.outer], value: 0, label: Zero the cells at the rim}
      mix:       {op: Linear, out_features: embed}
      norm:      {op: LayerNorm}
      scores:    {op: Linear, out_features: classes, bias_init: prior, label: Class predictor}
      surest:    {op: Amax, dim: -1, label: Best class of each cell}
      best:      {op: TopK, k: queries, label: "The {queries} surest cells"}
      content:   {op: Index, from: [norm, best.indices], label: Queries}
      offsets:   {op: BoxHead, from: norm}
      moved:     {op: Add, from: [offsets, anchors.logits]}
      picked:    {op: Index, from: [moved, best.indices], label: Their boxes}
      boxes:     {op: Sigmoid}
      logits:    {op: Index, from: [scores, best.indices], training_only: true, label: Their classes}
      proposals: {op: Identity, each: [logits, boxes], training_only: true, label: For their own loss}
    outputs: {content, proposed: boxes, memory, proposals}

  Decoder:
    label: Transformer decoder
    notes:
      - A box is its centre, width and height, as shares of the image.
      - Training also scores the early steps, and embeds the classes of noised true boxes.
    inputs: [content, boxes, memory, maps, image]
    nodes:
      start:       {op: Detach, from: content}
      steps:       {op: Refine, from: [start, boxes, memory, maps], repeat: decoder_depth - 1}
      last:        {op: Refine, from: [steps.queries, steps.boxes, memory, maps]}
      logits:      {op: Linear, from: last.queries, out_features: classes, bias_init: prior, label: Class predictor}
      predictions: {op: Detections, from: [logits, last.boxes, image]}
      early:       {op: EarlyGuess, each: steps.copies, training_only: true}
      denoising:   {op: Parameter, shape: [classes + 1, embed], init: normal, training_only: true, label: Class embedding}
    outputs: {logits, boxes: last.boxes, predictions, early, denoising}

  Refine:
    label: Refinement step
    notes: ["A query's position is its box, which each step corrects."]
    inputs: {x: {label: Queries}, given: {label: Boxes}, memory: {label: Memory}, maps: {label: Map sizes}}
    nodes:
      box:      {op: Detach, from: given}
      position: {use: box_position, label: Embed each box}
      queries:  {op: DecoderLayer, from: [x, position, box, memory, maps]}
      offsets:  {op: BoxHead}
      before:   {op: InverseSigmoid, from: box}
      moved:    {op: Add, from: [offsets, before]}
      boxes:    {op: Sigmoid}
    outputs: [queries, boxes]

  DecoderLayer:
    label: Decoder layer
    notes: ["Queries look at each other, which removes duplicates, and then at the image."]
    inputs: &layer_inputs
      x:        {label: Queries}
      position: {label: Positions}
      box:      {label: Boxes}
      memory:   {label: Memory}
      maps:     {label: Map sizes}
    nodes:
      self_attn:  {op: SelfAttention, from: [x, position]}
      sum1:       {op: Add, from: [x, self_attn]}
      norm1:      {op: LayerNorm}
      cross_attn: {op: DeformableAttention, from: [norm1, position, box, memory, maps]}
      sum2:       {op: Add, from: [norm1, cross_attn]}
      norm2:      {op: LayerNorm}
      mlp:        {op: MLP, hidden: hidden, act: ReLU}
      sum3:       {op: Add, from: [norm2, mlp]}
      finite:     {op: Clamp, min: -65504, max: 65504, label: Keep within float16}
      norm3:      {op: LayerNorm}

  DeformableAttention:
    label: Deformable attention
    notes: ["Each head reads only {points} points on each level. The query says where, and how much each counts."]
    poster: {kind: attention}
    inputs: *layer_inputs
    nodes:
      placed:   {op: Add, from: [x, position]}
      offsets:  {op: Linear, out_features: heads * 3 * points * 2, label: Linear offsets}
      places:   {op: Places, from: [offsets, box]}
      value:    {op: Linear, from: memory, out_features: embed, label: Linear V}
      sampled:  {op: Sample, from: [value, places, maps]}
      scores:   {op: Linear, from: placed, out_features: heads * 3 * points, weight_init: 0, bias_init: 0, label: Linear weights}
      by_head:  {op: Unflatten, dim: 2, unflattened_size: [heads, -1]}
      odds:     {op: Softmax, dim: -1, label: "Softmax over {3 * points} points"}
      mixed:    {op: Einsum, from: [sampled, odds], equation: "bhcqp,bqhp->bqhc", label: Weighted sum}
      merged:   {op: Flatten, start_dim: 2}
      out_proj: {op: Linear, out_features: embed, label: Linear output}

  Places:
    label: Points around each box
    doc: Centre + offset × size / {2 * points}
    poster: {draw: box, kind: math}
    inputs: [offsets, box]
    nodes:
      pairs:  {op: Unflatten, dim: 2, unflattened_size: [-1, 2]}
      row:    {op: Unflatten, from: box, dim: 2, unflattened_size: [1, 4]}
      halves: {op: Chunk, chunks: 2, dim: -1}
      reach:  {op: Div, from: halves.1, other: 2 * points}
      steps:  {op: Mul, from: [pairs, reach]}
      places: {op: Add, from: [halves.0, steps]}
      split:  {op: Unflatten, dim: 2, unflattened_size: [heads, 3, points]}

  Sample:
    label: Sample each level
    doc: Bilinear, and zero outside the map
    poster: {draw: box, kind: resample}
    inputs: [value, places, maps]
    nodes:
      columns: {op: Transpose, dim0: 1, dim1: 2}
      levels:  {op: Split, dim: 2, sizes: ["maps.p3.shape[2] * maps.p3.shape[3]", "maps.p4.shape[2] * maps.p4.shape[3]",
                                           "maps.p5.shape[2] * maps.p5.shape[3]"]}
      doubled: {op: Mul, from: places, other: 2}
      centred: {op: Sub, other: 1}
      by_head: {op: Transpose, dim0: 1, dim1: 2}
      grids:   {op: Unbind, dim: 3}
      on3:     {op: SampleLevel, from: [levels.0, grids.0, maps.p3]}
      on4:     {op: SampleLevel, from: [levels.1, grids.1, maps.p4]}
      on5:     {op: SampleLevel, from: [levels.2, grids.2, maps.p5]}
      all:     {op: Concat, from: [on3, on4, on5], dim: -1}

  SampleLevel:
    inputs: [value, grid, map]
    nodes:
      by_head: {op: Reshape, shape: [heads, -1, "map.shape[2]", "map.shape[3]"]}
      sampled: {op: GridSample, from: [by_head, grid]}

  AIFI:
    label: Intra-scale attention (AIFI)
    notes: [One transformer layer. Each norm comes after its sum.]
    poster: {kind: attention}
    nodes:
      tokens:    {op: Tokens}
      position:  {op: SinePositions, from: x}
      self_attn: {op: SelfAttention, from: [tokens, position]}
      sum1:      {op: Add, from: [tokens, self_attn]}
      norm1:     {op: LayerNorm}
      mlp:       {op: MLP, hidden: hidden}
      sum2:      {op: Add, from: [norm1, mlp]}
      norm2:     {op: LayerNorm}
      swap:      {op: Transpose, dim0: 1, dim1: 2}
      map:       {op: Reshape, shape: "x.shape[1:]"}

  SelfAttention:
    label: Self-attention
    notes: ["Positions go into queries and keys, but never into values."]
    poster: {kind: attention}
    inputs: {x: {label: Tokens}, position: {label: Positions}}
    nodes:
      placed:   {op: Add, from: [x, position]}
      q_proj:   {op: Linear, out_features: embed, label: Linear Q}
      q:        {op: SplitHeads, heads: heads}
      k_proj:   {op: Linear, from: placed, out_features: embed, label: Linear K}
      k:        {op: SplitHeads, heads: heads}
      v_proj:   {op: Linear, from: x, out_features: embed, label: Linear V}
      v:        {op: SplitHeads, heads: heads}
      mixed:    {op: Attend, from: [q, k, v]}
      merged:   {op: MergeHeads}
      out_proj: {op: Linear, out_features: embed, label: Linear output}

  Fusion:
    notes: [Mixes two levels that a Concat has joined.]
    nodes:
      conv1:       {op: ConvNorm, out: fusion, act: SiLU}
      bottlenecks: {op: RepConv, repeat: 3}
      conv2:       {op: ConvNorm, from: x, out: fusion, act: SiLU}
      sum:         {op: Add, from: [bottlenecks, conv2]}
      conv3:       {op: ConvNorm, when: fusion != embed, out: embed, act: SiLU}

  RepConv:
    notes: [The branches fold into one 3×3 for inference.]
    nodes:
      conv1: {op: ConvNorm, out: x.channels, k: 3, act: Identity}
      conv2: {op: ConvNorm, from: x, out: x.channels, act: Identity}
      sum:   {op: Add, from: [conv1, conv2]}
      act:   {op: SiLU}

  BasicBlock:
    params: {inner, first, s: 2 if first else 1}
    nodes:
      branch2a:   {op: ConvNorm, out: inner, k: 3, s: s}
      branch2b:   {op: ConvNorm, out: inner, k: 3, act: Identity}
      pool:       {op: AvgPool2d, from: x, when: s > 1, kernel_size: 2, ceil_mode: true}
      projection: {op: ConvNorm, when: first, out: inner, act: Identity}
      sum:        {op: Add, from: [branch2b, projection]}
      act:        {op: ReLU}

  Bottleneck:
    params: {inner, first, s: 2 if first else 1}
    nodes:
      branch2a:   {op: ConvNorm, out: inner}
      branch2b:   {op: ConvNorm, out: inner, k: 3, s: s}
      branch2c:   {op: ConvNorm, out: 4 * inner, act: Identity}
      pool:       {op: AvgPool2d, from: x, when: s > 1, kernel_size: 2, ceil_mode: true}
      projection: {op: ConvNorm, when: first, out: 4 * inner, act: Identity}
      sum:        {op: Add, from: [branch2c, projection]}
      act:        {op: ReLU}

  BoxHead:
    label: Box head
    notes: ["It starts at zero, so boxes start as their anchors."]
    nodes:
      fc1:  {op: Linear, out_features: embed}
      act1: {op: ReLU}
      fc2:  {op: Linear, out_features: embed}
      act2: {op: ReLU}
      fc3:  {op: Linear, out_features: 4, weight_init: 0, bias_init: 0}

  EarlyGuess:
    label: Classes and boxes
    doc: Each step has its own loss
    poster: {draw: box, kind: linear}
    nodes:
      logits: {op: Linear, from: x.queries, out_features: classes, bias_init: prior}
    outputs: {logits, boxes: x.boxes}

  InverseSigmoid:
    label: Inverse sigmoid
    doc: log(x / (1 − x)), kept finite
    poster: {draw: box, kind: math}
    nodes:
      above: {op: Clamp, min: 1e-5}
      minus: {op: Neg, from: x}
      rest:  {op: Add, other: 1}
      below: {op: Clamp, min: 1e-5}
      odds:  {op: Div, from: [above, below]}
      logit: {op: Log}

  Anchors:
    doc: A box on each cell, 5, 10 or 20% as wide as the image, as logits
    poster: {draw: box, kind: weights}
    nodes:
      levels: {op: CellBoxes, each: x, size: 0.05 * 2 ** i}
      boxes:  {op: Concat, dim: 1}
      low:    {op: Le, other: 0.01}
      high:   {op: Ge, from: boxes, other: 0.99}
      either: {op: LogicalOr, from: [low, high]}
      outer:  {op: Any, dim: -1, keepdim: true}
      logit:  {op: Logit, from: boxes}
      logits: {op: MaskedFill, from: [logit, outer], value: .inf}
    outputs: [logits, outer]

  CellBoxes:
    params: {size}
    nodes:
      xs:     {op: Arange, start: 0.5, end: "x.shape[3]"}
      across: {op: Div, other: "x.shape[3]"}
      cx:     {op: Expand, shape: "x.shape[2:]"}
      ys:     {op: Arange, start: 0.5, end: "x.shape[2]"}
      down:   {op: Div, other: "x.shape[2]"}
      column: {op: Reshape, shape: [-1, 1]}
      cy:     {op: Expand, shape: "x.shape[2:]"}
      side:   {op: Constant, value: size}
      sides:  {op: Expand, shape: "x.shape[2:]"}
      boxes:  {op: Stack, from: [cx, cy, sides, sides], dim: -1}
      flat:   {op: Flatten, end_dim: 2}

  SinePositions:
    label: Sine positions
    doc: Fixed waves over the two axes
    poster: {draw: box, kind: weights}
    nodes:             # laid out as width × height, although the tokens are not: checkpoints expect it
      slow:  {op: Arange, end: "x.shape[3]", dtype: float}
      wide:  {op: Waves}
      lined: {op: Unflatten, dim: 1, unflattened_size: [-1, 1]}
      first: {op: Expand, shape: ["x.shape[3]", "x.shape[2]", -1]}
      fast:  {op: Arange, end: "x.shape[2]", dtype: float}
      tall:  {op: Waves}
      other: {op: Expand, shape: ["x.shape[3]", "x.shape[2]", -1]}
      both:  {op: Concat, from: [first, other], dim: -1}
      flat:  {op: Flatten, end_dim: 2}

  Waves:
    nodes:
      column: {op: Reshape, shape: [-1, 1]}
      rates:  {op: Frequencies, count: embed // 4}
      angles: {op: Mul, from: [column, rates]}
      sin:    {op: Sin}
      cos:    {op: Cos, from: angles}
      both:   {op: Concat, from: [sin, cos], dim: -1}

  Detections:
    doc: Corners in pixels, then a sigmoid for each class
    poster: {draw: box, kind: math}
    inputs: [logits, boxes, image]
    nodes:
      parts:  {op: Unbind, from: boxes, dim: -1}
      xs:     {op: Span, from: [parts.0, parts.2]}
      across: {op: Mul, each: xs, other: "image.shape[3]"}
      ys:     {op: Span, from: [parts.1, parts.3]}
      down:   {op: Mul, each: ys, other: "image.shape[2]"}
      xyxy:   {op: Stack, from: [across.low, down.low, across.high, down.high], dim: 1}
      scores: {op: Sigmoid, from: logits}
      rows:   {op: Transpose, dim0: 1, dim1: 2}
      both:   {op: Concat, from: [xyxy, rows], dim: 1}

  Span:
    inputs: [centre, size]
    nodes:
      radius: {op: Div, from: size, other: 2}
      low:    {op: Sub, from: [centre, radius]}
      high:   {op: Add, from: [centre, radius]}
    outputs: [low, high]

weights:
  rename:              # name here: name in libreyolo
    pyramid: encoder
    stem{n}: conv1.conv1_{n}
    c2.0.projection: res_layers.0.blocks.0.short
    c{n}: res_layers.{n - 2}.blocks
    projection: short.conv
    s{n}.conv: input_proj.{n - 3}.0
    s{n}.bn: input_proj.{n - 3}.1
    bn: norm
    aifi: encoder.0.layers.0
    lateral{n}: lateral_convs.{5 - n}
    n4: fpn_blocks.0
    p3: fpn_blocks.1
    down{n}: downsample_convs.{n - 4}
    p{n}: pan_blocks.{n - 4}
    chosen.project: decoder.input_proj
    chosen.mix: decoder.enc_output.0
    chosen.norm: decoder.enc_output.1
    chosen.scores: decoder.enc_score_head
    chosen.offsets: decoder.enc_bbox_head
    box_position: decoder.query_pos_head
    decoded.steps.{i}.queries: decoder.decoder.layers.{i}
    decoded.steps.{i}.offsets: decoder.dec_bbox_head.{i}
    decoded.last.queries: decoder.decoder.layers.{decoder_depth - 1}
    decoded.last.offsets: decoder.dec_bbox_head.{decoder_depth - 1}
    decoded.early.{i}.logits: decoder.dec_score_head.{i}
    decoded.logits: decoder.dec_score_head.{decoder_depth - 1}
    decoded.denoising: decoder.denoising_class_embed.weight
    cross_attn.offsets: cross_attn.sampling_offsets
    cross_attn.scores: cross_attn.attention_weights
    cross_attn.value: cross_attn.value_proj
    cross_attn.out_proj: cross_attn.output_proj
    q_proj.weight: in_proj_weight
    k_proj.weight: in_proj_weight
    v_proj.weight: in_proj_weight
    q_proj.bias: in_proj_bias
    k_proj.bias: in_proj_bias
    v_proj.bias: in_proj_bias
    mlp.fc{n}: linear{n}
    fc{n}: layers.{n - 1}
  fused: [in_proj_weight, in_proj_bias]
