nnspec: 1
name: vit
title: ViT-{upper(variant[0])}/{patch}
label: Vision transformer
doc: >-
  Cuts a {height} × {width} image into {rows * columns} patches, reads them as a sentence of tokens,
  and picks one of {classes} classes.
source: "Dosovitskiy et al., An Image is Worth 16x16 Words, 2021 (arXiv:2010.11929)"
proof: transformers, with random weights and trained google/vit-base-patch16-224
notes:
  - Attention ignores order, so only the position embedding says where a patch is.
  - The class token belongs to no patch. It gathers what the classifier needs.
imports: [blocks, transformer-blocks]

params:
  classes: 1000
  height: 224
  width: 224
  patch: 16
  dropout: 0.0
  eps: 1e-12           # as in transformers; timm's checkpoints want 1e-6
  rows: height // patch
  columns: width // patch
  hidden: 4 * embed

variants:
  s16: {embed: 384,  depth: 12, heads: 6}
  b16: {embed: 768,  depth: 12, heads: 12}
  l16: {embed: 1024, depth: 24, heads: 16}

inputs:
  image: [3, height, width]

nodes:
  patches:  &patches {op: Conv2d, out_channels: embed, kernel_size: patch, stride: patch, label: Embed each patch}
  flat:     &flat {op: Tokens}
  cls:      &cls {op: Parameter, shape: [1, embed], init: normal, std: 0.02, label: Class token}
  tokens:   &tokens {op: Concat, from: [cls, flat], dim: 1, label: Prepend the class token}
  position: &position {op: Parameter, shape: [1 + rows * columns, embed], init: normal, std: 0.02, label: Position embedding}
  placed:   &placed {op: Add, from: [tokens, position]}
  drop:     &drop {op: Dropout, when: dropout > 0, p: dropout}
  layers:   &layers {op: TransformerBlock, repeat: depth, heads: heads, hidden: hidden, eps: eps, dropout: dropout}
  norm:     &norm {op: LayerNorm, eps: eps}
  summary:  {op: ClassToken}
  logits:   {op: Linear, out_features: classes, weight_init: normal, weight_std: 0.02, bias_init: 0, label: Classifier}

task: {kind: classify, fit: stretch, mean: 0.5, std: 0.5}

poster:
  table: [embed, depth, heads, hidden]
  symbols: {embed: E, depth: n, heads: h}

blocks:
  ViTBackbone:         # the model's own nodes, for other specs to import
    label: ViT backbone
    export: true
    nodes:
      patches:  *patches
      flat:     *flat
      cls:      *cls
      tokens:   *tokens
      position: *position
      placed:   *placed
      drop:     *drop
      layers:   *layers
      norm:     *norm
      maps:     {op: TokenPyramid, from: [norm, x], patch: patch}
    outputs: [maps.c3, maps.c4, maps.c5]

weights:
  rename:              # name here: name in the published checkpoints
    patches: vit.embeddings.patch_embeddings.projection
    cls: vit.embeddings.cls_token
    position: vit.embeddings.position_embeddings
    layers: vit.encoder.layer
    norm1: layernorm_before
    q_proj: attention.query
    k_proj: attention.key
    v_proj: attention.value
    out_proj: output.dense
    norm2: layernorm_after
    mlp.fc1: intermediate.dense
    mlp.fc2: output.dense
    norm: vit.layernorm
    logits: classifier
  batched: [cls_token, position_embeddings]
  config:
    hidden_size:         {value: embed, identifies: true}
    model_type:          vit
    num_attention_heads: heads
    layer_norm_eps:      {value: eps, default: 1e-12}
    hidden_act:          {one_of: [gelu, gelu_python]}
  layouts:
    transformers:      # the state dict of a loaded model
      rename:
        layers: vit.layers
        q_proj: q_proj
        k_proj: k_proj
        v_proj: v_proj
        out_proj: o_proj
        mlp.fc{n}: mlp.fc{n}
