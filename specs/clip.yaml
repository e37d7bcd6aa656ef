nnspec: 1
name: clip
title: CLIP ViT-{upper(variant[0])}/{patch}
label: Contrastive language-image model
doc: >-
  Turns images and texts into unit vectors in one space of {embed} dimensions, and scores every
  image against every text.
source: "Radford et al., Learning Transferable Visual Models From Natural Language Supervision, 2021 (arXiv:2103.00020)"
proof: transformers, with random weights
imports: [blocks, transformer-blocks]

params:
  height: 224
  width: 224
  vocabulary: 49408
  context: 77          # the most tokens that it takes
  length: 77           # the number that shapes and FLOPs are given for; at most context

variants:
  b32: {embed: 512, patch: 32, image_width: 768, image_depth: 12, image_heads: 12,
        text_width: 512, text_depth: 12, text_heads: 8}

inputs:
  image: {shape: [3, height, width], label: Image}
  ids:   {shape: [length], max_shape: [context], dtype: int, label: Token ids}

nodes:
  image_vector: {op: ImageEncoder, from: image}
  text_vector:  {op: TextEncoder, from: ids}
  logits:       {op: Similarity, from: [image_vector, text_vector]}

outputs: [logits, image_vector, text_vector]

blocks:
  ImageEncoder:
    label: Image encoder
    notes: ["A vision transformer. The class token gathers from all {flat.shape[1]} patches."]
    nodes:
      patches:  {op: Conv2d, out_channels: image_width, kernel_size: patch, stride: patch, bias: false, label: Embed each patch}
      flat:     {op: Tokens}
      cls:      {op: Parameter, shape: [image_width], init: normal, std: image_width ** -0.5, label: Class token}
      row:      {op: Reshape, shape: [1, -1], label: As one token}
      tokens:   {op: Concat, from: [row, flat], dim: 1, label: Prepend the class token}
      position: {op: Parameter, shape: "tokens.shape[1:]", init: normal, std: 0.02, label: Position embedding}
      placed:   {op: Add, from: [tokens, position]}
      pre_norm: {op: LayerNorm}
      layers:   {op: TransformerBlock, repeat: image_depth, heads: image_heads, act: QuickGELU}
      summary:  {op: ClassToken}
      norm:     {op: LayerNorm}
      project:  {op: Linear, out_features: embed, bias: false, label: Project to the joint space}
      unit:     {op: Normalize, label: Scale to unit length}

  TextEncoder:
    label: Text encoder
    notes: ["Attention is causal, so the end token sees the whole text, and none of the padding after it."]
    inputs: {ids: {label: Token ids}}
    nodes:
      tokens:    {op: Embedding, num_embeddings: vocabulary, embedding_dim: text_width, weight_init: normal, weight_std: 0.02, label: Token embedding}
      positions: {op: Positions, from: ids, limit: context}
      position:  {op: Embedding, num_embeddings: context, embedding_dim: text_width, weight_init: normal, weight_std: 0.02, label: Position embedding}
      placed:    {op: Add, from: [tokens, position]}
      layers:    {op: TransformerBlock, repeat: text_depth, heads: text_heads, act: QuickGELU, causal: true}
      norm:      {op: LayerNorm}
      summary:   {op: EndToken, from: [norm, ids]}
      project:   {op: Linear, out_features: embed, bias: false, label: Project to the joint space}
      unit:      {op: Normalize, label: Scale to unit length}

  Similarity:
    label: Similarity matrix
    notes:
      - Each image gets a score for each text. The two batches may differ in size.
      - Training raises the scores of true pairs above the rest of their row and column.
    inputs: {image: {label: Image vector}, text: {label: Text vector}}
    nodes:
      texts:     {op: AcrossBatch, from: text, label: All texts in the batch}
      columns:   {op: Transpose, dim0: 1, dim1: 2}
      cosines:   {op: MatMul, from: [image, columns], label: Cosine of each pair}
      log_scale: {op: Parameter, shape: [], init: 2.6592, label: Log of 1 / temperature}
      scale:     {op: Exp}
      logits:    {op: Mul, from: [cosines, scale]}

  EndToken:
    label: Select the end token
    doc: It has the highest id
    poster: {draw: box, kind: layout}
    inputs: [x, ids]
    nodes:
      place: {op: Argmax, from: ids, dim: 1, keepdim: true}
      token: {op: Index, from: [x, place]}
      flat:  {op: Flatten}

  QuickGELU:
    label: Quick GELU
    doc: x × sigmoid(1.702 x)
    poster: {draw: box, kind: activation}
    nodes:
      steep: {op: Mul, other: 1.702}
      gate:  {op: Sigmoid}
      gated: {op: Mul, from: [x, gate]}

weights:
  rename:              # name here: name in transformers
    image_vector.patches: vision_model.embeddings.patch_embedding
    image_vector.cls: vision_model.embeddings.class_embedding
    image_vector.position: vision_model.embeddings.position_embedding.weight
    image_vector.pre_norm: vision_model.pre_layrnorm   # misspelt there
    image_vector.layers: vision_model.encoder.layers
    image_vector.norm: vision_model.post_layernorm
    image_vector.project: visual_projection
    text_vector.tokens: text_model.embeddings.token_embedding
    text_vector.position: text_model.embeddings.position_embedding
    text_vector.layers: text_model.encoder.layers
    text_vector.norm: text_model.final_layer_norm
    text_vector.project: text_projection
    logits.log_scale: logit_scale
    norm{n}: layer_norm{n}
    attention: self_attn
  ignore: [position_ids]
  config:
    projection_dim: {value: embed, identifies: true}
    model_type:     clip
    vision_config.num_attention_heads: {value: image_heads, default: 12}
    vision_config.hidden_act:          quick_gelu
    vision_config.layer_norm_eps:      1e-5
    text_config.num_attention_heads:   {value: text_heads, default: 8}
    text_config.hidden_act:            quick_gelu
    text_config.layer_norm_eps:        1e-5
    text_config.eos_token_id:          {one_of: [vocabulary - 1, 2]}   # transformers takes 2 to mean the highest id
