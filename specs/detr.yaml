nnspec: 1
name: detr
title: DETR-{upper(variant)}
label: Detection transformer
doc: >-
  Finds up to {queries} objects in an image of any size. Each query gives one box, and one of
  {classes} classes or no-object, so there are no anchors and no NMS.
source: "Carion et al., End-to-End Object Detection with Transformers, 2020 (arXiv:2005.12872)"
proof: transformers, with random weights and trained facebook/detr-resnet-50
imports: [blocks, transformer-blocks, resnet]

params:
  classes: 91          # COCO's category ids, of which 80 are used
  height: 800
  width: 1066
  queries: 100
  embed: 256
  heads: 8
  hidden: 2048
  encoder_depth: 6
  decoder_depth: 6
  dropout: 0.0         # on each residual branch; the paper trains with 0.1

variants:
  r50: {depths: [3, 4, 6, 3]}

inputs:
  image: [3, height, width]

nodes:
  backbone: {op: ResNetBackbone, depths: depths}
  encoder:  {op: Encoder, from: backbone.c5}
  decoded:  {op: Decoder, from: [encoder.memory, encoder.position]}
  predict:  {op: Heads}

outputs: [predict.logits, predict.boxes]

task:
  kind: detect_queries
  logits: logits
  boxes: boxes
  fit: short_side
  short_side: 800
  long_side: 1333
  mean: [0.485, 0.456, 0.406]
  std: [0.229, 0.224, 0.225]

blocks:
  Encoder:
    label: Transformer encoder
    notes: ["Each cell of the map is a token, and sees the whole image."]
    inputs: {x: {label: C5}}
    nodes:
      project:  {op: Conv2d, out_channels: embed, kernel_size: 1}
      tokens:   {op: Tokens}
      position: {op: SinePositions, from: project}
      memory:   {op: EncoderLayer, from: [tokens, position], repeat: encoder_depth}
    outputs: [memory, position]

  Decoder:
    label: Transformer decoder
    notes: ["The queries start empty. Only their learned positions tell them apart."]
    inputs: {memory: {label: Memory}, position: {label: Positions}}
    nodes:
      empty:  {op: Constant, value: 0.0, shape: [queries, embed], label: Empty queries}
      query:  {op: Parameter, shape: [queries, embed], init: normal, label: Query positions}
      layers: {op: DecoderLayer, from: [empty, query, memory, position], repeat: decoder_depth}
      norm:   {op: LayerNorm}

  Heads:
    label: Prediction heads
    notes: ["A box is its centre, width and height, as shares of the image."]
    inputs: {x: {label: Queries}}
    nodes:
      logits: {op: Linear, out_features: classes + 1, label: Class predictor, doc: Includes no-object}
      box0:   {op: Linear, from: x, out_features: embed}
      act0:   {op: ReLU}
      box1:   {op: Linear, out_features: embed}
      act1:   {op: ReLU}
      box2:   {op: Linear, out_features: 4}
      boxes:  {op: Sigmoid}
    outputs: [logits, boxes]

  EncoderLayer:
    label: Encoder layer
    notes: ["Each norm comes after its sum, as in the first transformer."]
    inputs: {x: {label: Tokens}, position: {label: Positions}}
    nodes:
      self_attn: {op: SelfAttention, from: [x, position]}
      drop1:     {op: Dropout, when: dropout > 0, p: dropout}
      sum1:      {op: Add, from: [x, drop1]}
      norm1:     {op: LayerNorm}
      mlp:       {op: MLP, hidden: hidden, act: ReLU}
      drop2:     {op: Dropout, when: dropout > 0, p: dropout}
      sum2:      {op: Add, from: [norm1, drop2]}
      norm:      {op: LayerNorm}

  DecoderLayer:
    label: Decoder layer
    notes: ["Queries first look at each other, which removes duplicates, and then at the image."]
    inputs: &decoder_inputs
      x:        {label: Queries}
      query:    {label: Query positions}
      memory:   {label: Memory}
      position: {label: Positions}
    nodes:
      self_attn:  {op: SelfAttention, from: [x, query]}
      drop1:      {op: Dropout, when: dropout > 0, p: dropout}
      sum1:       {op: Add, from: [x, drop1]}
      norm1:      {op: LayerNorm}
      cross_attn: {op: CrossAttention, from: [norm1, query, memory, position]}
      drop2:      {op: Dropout, when: dropout > 0, p: dropout}
      sum2:       {op: Add, from: [norm1, drop2]}
      norm2:      {op: LayerNorm}
      mlp:        {op: MLP, hidden: hidden, act: ReLU}
      drop3:      {op: Dropout, when: dropout > 0, p: dropout}
      sum3:       {op: Add, from: [norm2, drop3]}
      norm:       {op: LayerNorm}

  SelfAttention:
    label: Self-attention
    notes: ["Positions go into queries and keys, in every layer, but never into values."]
    poster: {kind: attention}
    inputs: {x: {label: Tokens}, position: {label: Positions}}
    nodes:
      placed:    {op: Add, from: [x, position]}
      attention: {op: Attention, from: [placed, placed, x]}

  CrossAttention:
    label: Cross-attention
    poster: {kind: attention}
    inputs: *decoder_inputs
    nodes:
      asking:    {op: Add, from: [x, query]}
      keys:      {op: Add, from: [memory, position]}
      attention: {op: Attention, from: [asking, keys, memory]}

  Attention:
    label: Multi-head attention
    poster: {kind: attention}
    inputs: {query: {label: Query input}, key: {label: Key input}, value: {label: Value input}}
    nodes:
      q_proj:   {op: Linear, from: query, out_features: embed, label: Linear Q}
      q:        {op: SplitHeads, heads: heads}
      k_proj:   {op: Linear, from: key, out_features: embed, label: Linear K}
      k:        {op: SplitHeads, heads: heads}
      v_proj:   {op: Linear, from: value, out_features: embed, label: Linear V}
      v:        {op: SplitHeads, heads: heads}
      mixed:    {op: Attend, from: [q, k, v]}
      merged:   {op: MergeHeads}
      out_proj: {op: Linear, out_features: embed, label: Linear output}

  SinePositions:
    label: Sine positions
    notes: ["Half of the channels say which row, and half say which column."]
    inputs: {x: {label: "Map, for its size"}}
    nodes:
      row:     {op: Arange, start: 1, end: "x.shape[2] + 1", dtype: float, label: Rows}
      down:    {op: Waves}
      upright: {op: Unflatten, dim: 1, unflattened_size: [-1, 1]}
      rows:    {op: Expand, shape: ["x.shape[2]", "x.shape[3]", -1]}
      column:  {op: Arange, start: 1, end: "x.shape[3] + 1", dtype: float, label: Columns}
      across:  {op: Waves}
      columns: {op: Expand, shape: ["x.shape[2]", "x.shape[3]", -1]}
      both:    {op: Concat, from: [rows, columns], dim: -1}
      flat:    {op: Flatten, start_dim: 1, end_dim: 2}

  Waves:
    params: {turn: 6.283185307179586}
    inputs: {x: {label: Rows or columns}}
    nodes:
      phase:  {op: Mul, other: "turn / (x.features + 1e-6)", label: Scale to one turn}
      column: {op: Reshape, shape: [-1, 1], label: As a column}
      rates:  {op: Frequencies, count: embed // 4}
      angles: {op: Mul, from: [column, rates]}
      sin:    {op: Sin}
      cos:    {op: Cos, from: angles}
      both:   {op: Interleave, from: [sin, cos]}

  Interleave:
    inputs: [even, odd]
    poster: {draw: box, kind: join}
    nodes:
      pairs: {op: Stack, from: [even, odd], dim: -1}
      flat:  {op: Flatten, start_dim: -2}

weights:
  rename:              # name here: name in the published checkpoints
    backbone: model.backbone.conv_encoder.model
    stem.conv: conv1
    stem.bn: bn1
    c{n}: layer{n - 1}
    conv{n}.conv: conv{n}
    conv{n}.bn: bn{n}
    projection.conv: downsample.0
    projection.bn: downsample.1
    encoder.project: model.input_projection
    encoder.memory: model.encoder.layers
    decoded.query: model.query_position_embeddings.weight
    decoded.layers: model.decoder.layers
    decoded.norm: model.decoder.layernorm
    self_attn.attention: self_attn
    cross_attn.attention: encoder_attn
    norm1: self_attn_layer_norm
    norm2: encoder_attn_layer_norm
    norm: final_layer_norm
    mlp.fc{n}: fc{n}
    predict.logits: class_labels_classifier
    predict.box{n}: bbox_predictor.layers.{n}
  config:
    d_model:                 {value: embed, identifies: true}
    model_type:              detr
    encoder_attention_heads: heads
    decoder_attention_heads: heads
    activation_function:     relu
    position_embedding_type: sine
    dilation:                false
    backbone_config.output_stride: {value: 32, also: backbone_kwargs.output_stride}
  layouts:
    transformers:      # the state dict of a loaded model
      rename:
        backbone: model.backbone.model
        out_proj: o_proj
        mlp.fc{n}: mlp.fc{n}
