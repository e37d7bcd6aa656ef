nnspec: 1
name: dinov2
title: DINOv2 ViT-{upper(variant)}/{patch}
label: Self-supervised vision transformer
doc: >-
  Gives {embed} features for an image of any size, and for each of its patches.
source: "Oquab et al., DINOv2: Learning Robust Visual Features without Supervision, 2023 (arXiv:2304.07193)"
proof: transformers, with random weights and trained facebook/dinov2-small
notes:
  - "It is a ViT with layer scales, trained without labels. {'A linear classifier reads its features.' if classes > 0 else 'Set classes to add a linear classifier.'}"
imports: [blocks, transformer-blocks]

params:
  classes: 0           # 0 for the features alone
  height: 224
  width: 224
  patch: 14
  grid: 37             # positions were learned on 518 × 518 images
  stochastic_depth: 0.0
  hidden: 4 * embed

variants:
  s: {embed: 384,  depth: 12, heads: 6}
  b: {embed: 768,  depth: 12, heads: 12}
  l: {embed: 1024, depth: 24, heads: 16}

inputs:
  image: [3, height, width]

nodes:
  tokens:  &tokens {op: PatchEmbedding}
  layers:  &layers {op: TransformerBlock, repeat: depth, heads: heads, hidden: hidden, eps: 1e-6, layer_scale: 1e-5, stochastic_depth: stochastic_depth}
  norm:    &norm {op: LayerNorm, eps: 1e-6}
  cls:     {op: ClassToken}
  patches: {op: Slice, from: norm, dim: 1, start: 1, label: Select the patch tokens}
  logits:  {op: LinearProbe, from: [cls, patches], when: classes > 0, else: none}

outputs: [cls, patches, logits]

poster:
  table: [embed, depth, heads, hidden]
  symbols: {embed: E, depth: n, heads: h}

blocks:
  DINOv2Backbone:      # the model's own nodes, for other specs to import
    label: DINOv2 backbone
    export: true
    nodes:
      tokens: *tokens
      layers: *layers
      norm:   *norm
      maps:   {op: TokenPyramid, from: [norm, x], patch: patch}
    outputs: [maps.c3, maps.c4, maps.c5]

  PatchEmbedding:
    label: Patch embedding
    notes: ["Positions are learned on a {grid} × {grid} grid, and resized to fit the image."]
    inputs: {image: {label: Image}}
    nodes:
      patches:  {op: Conv2d, out_channels: embed, kernel_size: patch, stride: patch, label: Embed each patch}
      flat:     {op: Tokens}
      cls:      {op: Parameter, shape: [1, embed], init: normal, std: 1e-6, label: Class token}
      tokens:   {op: Concat, from: [cls, flat], dim: 1, label: Prepend the class token}
      position: {op: Parameter, shape: [1 + grid * grid, embed], init: normal, std: 0.02, label: Position embedding}
      parts:    {op: Split, sizes: [1, grid * grid], dim: 1, label: Set the class position aside}
      swap:     {op: Transpose, from: parts.1, dim0: 1, dim1: 2}
      square:   {op: Reshape, shape: [embed, grid, grid]}
      resized:  {op: Upsample, size: "patches.shape[2:]", mode: bicubic, label: Resize to the patch grid}
      listed:   {op: Tokens}
      fitted:   {op: Concat, from: [parts.0, listed], dim: 1}
      placed:   {op: Add, from: [tokens, fitted]}

  LinearProbe:
    label: Linear classifier
    inputs: {cls: {label: Class token}, patches: {label: Patch tokens}}
    nodes:
      mean:   {op: Mean, from: patches, dim: 1, label: Mean over patches}
      both:   {op: Concat, from: [cls, mean], dim: 1}
      linear: {op: Linear, out_features: classes}

weights:
  rename:              # name here: name in the published checkpoints
    tokens.patches: embeddings.patch_embeddings.projection
    tokens.cls: embeddings.cls_token
    tokens.position: embeddings.position_embeddings
    layers: encoder.layer
    q_proj: attention.query
    k_proj: attention.key
    v_proj: attention.value
    out_proj: output.dense
    scale{n}.gain: layer_scale{n}.lambda1
    norm: layernorm
    logits.linear: classifier
  batched: [cls_token, position_embeddings]
  ignore: [mask_token]   # stands for hidden patches in pretraining
  config:
    hidden_size:         {value: embed, identifies: true}
    model_type:          dinov2
    num_attention_heads: heads
    layer_norm_eps:      1e-6
    hidden_act:          {one_of: [gelu, gelu_python]}
  layouts:
    transformers:      # the state dict of a loaded model
      rename: &loaded {q_proj: q_proj, k_proj: k_proj, v_proj: v_proj, out_proj: o_proj}
    classifier:        # checkpoints with a linear classifier
      rename: &nested
        tokens.patches: dinov2.embeddings.patch_embeddings.projection
        tokens.cls: dinov2.embeddings.cls_token
        tokens.position: dinov2.embeddings.position_embeddings
        layers: dinov2.encoder.layer
        norm: dinov2.layernorm
    transformers-classifier:
      rename: {<<: [*loaded, *nested]}
