nnspec: 1
name: gpt2
title: GPT-2 {variant}
label: Decoder-only language model
doc: >-
  Reads up to {context} tokens, and after each one scores all {vocabulary} tokens that could come next.
source: "Radford et al., Language Models are Unsupervised Multitask Learners, 2019"
proof: transformers, with random weights and trained openai-community/gpt2
notes:
  - One table turns tokens into vectors on the way in, and vectors into scores on the way out.
imports: [blocks, transformer-blocks]

params:
  vocabulary: 50257
  context: 1024        # the most tokens that it takes
  length: 1024         # the number that shapes and FLOPs are given for; at most context
  dropout: 0.0
  attention_dropout: 0.0
  hidden: 4 * embed

variants:
  small:  {embed: 768,  depth: 12, heads: 12}
  medium: {embed: 1024, depth: 24, heads: 16}

inputs:
  ids: {shape: [length], max_shape: [context], dtype: int, label: Token ids}

nodes:
  table:     {op: Parameter, shape: [vocabulary, embed], init: normal, std: 0.02, label: Token table}
  tokens:    {op: Lookup, from: [table, ids], label: Embed each token}
  positions: {op: Positions, from: ids, limit: context}
  position:  {op: Embedding, num_embeddings: context, embedding_dim: embed, weight_init: normal, weight_std: 0.02, label: Position embedding}
  placed:    {op: Add, from: [tokens, position]}
  drop:      {op: Dropout, when: dropout > 0, p: dropout}
  mask:      {op: CausalMask, from: positions}
  layers:    {op: TransformerBlock, from: [drop, mask], repeat: depth, heads: heads, hidden: hidden, act: TanhGELU, dropout: dropout, attention_dropout: attention_dropout}
  norm:      {op: LayerNorm}
  columns:   {op: Transpose, from: table, dim0: 1, dim1: 2}
  logits:    {op: MatMul, from: [norm, columns], label: Score every token}

poster:
  table: [embed, depth, heads, hidden]
  symbols: {embed: E, depth: n, heads: h}

blocks:
  TanhGELU:
    label: GELU
    nodes:
      act: {op: GELU, approximate: tanh}

weights:
  rename:              # name here: name in the published checkpoints
    table: wte.weight
    position: wpe
    layers: h
    norm{n}: ln_{n}
    attention: attn
    q_proj: c_attn
    k_proj: c_attn
    v_proj: c_attn
    out_proj: c_proj
    fc1: c_fc
    fc2: c_proj
    norm: ln_f
  fused: [c_attn]
  transposed: [c_attn.weight, c_proj.weight, c_fc.weight]
  ignore: [attn.bias, attn.masked_bias]   # the causal mask
  config:
    n_embd:              {value: embed, identifies: true}
    model_type:          gpt2
    n_head:              heads
    layer_norm_epsilon:  1e-5
    activation_function: {one_of: [gelu_new, gelu_pytorch_tanh, gelu_fast]}   # all are the tanh form
    scale_attn_weights:  true
    scale_attn_by_inverse_layer_idx: false
  layouts:
    transformers:      # what it loads and saves today
      rename: {table: transformer.wte.weight, position: transformer.wpe, layers: transformer.h, norm: transformer.ln_f}
      aliases: {lm_head.weight: table}
