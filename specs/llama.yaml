nnspec: 1
name: llama
title: "{'SmolLM2' if variant == '135m' else 'Llama 3'} {upper(variant)}"
label: Decoder-only language model
doc: >-
  Reads up to {context} tokens, and after each one scores all {vocabulary} tokens that could come next.
source: "Grattafiori et al., The Llama 3 Herd of Models, 2024 (arXiv:2407.21783)"
proof: transformers, with random weights and trained HuggingFaceTB/SmolLM2-135M-Instruct
notes:
  - No position is added to the tokens. Attention rotates its queries and keys instead.
  - No layer has a bias.
imports: [blocks, transformer-blocks]

params:
  context: 8192        # the most tokens that it takes
  length: 2048         # the number that shapes and FLOPs are given for; at most context
  eps: 1e-5
  head_width: embed // heads
  rope_factor: 1       # how much the slow rotations are stretched: 8 for Llama 3.1, 32 for 3.2
  rope_context: 8192   # the context before stretching
  rope_low: 1          # a pair that turns fewer times over it is stretched in full,
  rope_high: 4         # and one that turns more times is left alone

variants:
  135m: {embed: 576,  depth: 30, heads: 9,  kv_heads: 3, hidden: 1536,  vocabulary: 49152,  rope_base: 100000, tied: true}
  8b:   {embed: 4096, depth: 32, heads: 32, kv_heads: 8, hidden: 14336, vocabulary: 128256, rope_base: 500000, tied: false}
  70b:  {extends: 8b, embed: 8192, depth: 80, heads: 64, hidden: 28672}

inputs:
  ids: {shape: [length], max_shape: [context], dtype: int, label: Token ids}

nodes:
  table:     {op: Parameter, shape: [vocabulary, embed], init: normal, std: 0.02, label: Token table}
  tokens:    {op: Lookup, from: [table, ids], label: Embed each token}
  positions: {op: Positions, from: ids, limit: context}
  turn:      {op: RotaryAngles}
  mask:      {op: CausalMask, from: positions}
  layers:    {op: DecoderBlock, from: [tokens, turn, mask], repeat: depth}
  norm:      {op: RMSNorm, eps: eps}
  head:
    <<: &linear {op: Linear, bias: false, weight_init: normal, weight_std: 0.02}
    when: not tied
    out_features: vocabulary
    label: Score every token
  columns:   {op: Transpose, from: table, when: tied, dim0: 1, dim1: 2}
  logits:    {op: MatMul, from: [head, columns], when: tied, label: Score every token}

poster:
  table: [embed, depth, heads, kv_heads, hidden, vocabulary, rope_base, tied]
  symbols: {embed: E, depth: n, heads: h}

blocks:
  DecoderBlock:
    label: Decoder block
    inputs: {x: {label: Tokens}, turn: {label: Cos and sin}, mask: {label: Causal mask, optional: true}}
    nodes:
      norm1:     {op: RMSNorm, eps: eps}
      attention: {op: GroupedAttention, from: [norm1, turn, mask]}
      sum1:      {op: Add, from: [x, attention]}
      norm2:     {op: RMSNorm, eps: eps}
      mlp:       {op: SwiGLU}
      sum2:      {op: Add, from: [sum1, mlp]}

  GroupedAttention:
    label: "{'Multi-head' if kv_heads == heads else 'Grouped-query'} attention"
    poster: {kind: attention}
    notes: ["{heads} query heads share {kv_heads} heads of keys and values, so a cache of those is {heads // kv_heads} times smaller."]
    inputs: {x: {label: Tokens}, turn: {label: Cos and sin}, mask: {label: Causal mask, optional: true}}
    nodes:
      q_proj:   {<<: *linear, from: x, out_features: heads * head_width, label: Linear Q}
      q_heads:  {op: SplitHeads, heads: heads}
      q:        {op: Rotate, from: [q_heads, turn]}
      k_proj:   {<<: *linear, from: x, out_features: kv_heads * head_width, label: Linear K}
      k_heads:  {op: SplitHeads, heads: kv_heads}
      k_turned: {op: Rotate, from: [k_heads, turn]}
      k:        {op: ShareHeads}
      v_proj:   {<<: *linear, from: x, out_features: kv_heads * head_width, label: Linear V}
      v_heads:  {op: SplitHeads, heads: kv_heads}
      v:        {op: ShareHeads}
      mixed:    {op: Attend, from: [q, k, v, mask], causal: not mask.given, group: heads // k.channels}
      merged:   {op: MergeHeads}
      o_proj:   {<<: *linear, out_features: embed, label: Linear output}

  ShareHeads:
    label: Repeat each head {heads // kv_heads} times
    nodes:
      single: {op: Unflatten, dim: 1, unflattened_size: [kv_heads, 1]}
      copies: {op: Expand, shape: [-1, heads // kv_heads, -1, -1]}
      flat:   {op: Flatten, start_dim: 1, end_dim: 2}

  RotaryAngles:
    label: Rotary angles
    notes: ["Each pair of channels turns at its own rate as the position grows."]
    inputs: {positions: {label: Positions}}
    nodes:
      column: {op: Reshape, shape: [-1, 1], label: As a column}
      rates:  {op: Frequencies, count: head_width // 2, base: rope_base}
      slowed: {op: Stretch, when: rope_factor != 1}
      angles: {op: Mul, from: [column, slowed]}
      both:   {op: Concat, from: [angles, angles], dim: -1, label: Once for each half}
      cos:    {op: Cos}
      sin:    {op: Sin, from: both}
    outputs: [cos, sin]

  Stretch:
    label: Stretch the slow rotations
    notes: ["Slow pairs turn {rope_factor} times slower, to reach further. Fast pairs keep their rate."]
    params: {turn: 6.283185307179586}
    inputs: {rates: {label: Rates}}
    nodes:
      turns:  {op: Mul, other: rope_context / turn, label: Turns over the first context}
      above:  {op: Sub, other: rope_low}
      ramp:   {op: Div, other: rope_high - rope_low}
      kept:   {op: Clamp, min: 0, max: 1, doc: "0 for slow pairs, 1 for fast ones"}
      rise:   {op: Mul, other: 1 - 1 / rope_factor}
      share:  {op: Add, other: 1 / rope_factor}
      slowed: {op: Mul, from: [rates, share]}

  Rotate:
    label: Rotate by position
    notes:
      - Channels j and j + {head_width // 2} are a point (a, b) in a plane.
      - After turning, a query's product with a key depends on their distance, not on where they are.
    inputs: {x: {label: Queries or keys}, turn: {label: Cos and sin}}
    nodes:
      along:   {op: Mul, from: [x, turn.cos], label: Times cos}
      quarter: {op: QuarterTurn, from: x}
      across:  {op: Mul, from: [quarter, turn.sin], label: Times sin}
      turned:  {op: Add, from: [along, across]}

  QuarterTurn:
    label: Quarter turn
    doc: (a, b) becomes (−b, a)
    poster: {draw: box, kind: math}
    nodes:
      halves:  {op: Chunk, chunks: 2, dim: -1}
      minus_b: {op: Mul, from: halves.1, other: -1}
      turned:  {op: Concat, from: [minus_b, halves.0], dim: -1}

  SwiGLU:
    label: Gated MLP
    notes: [One projection decides how much of the other gets through.]
    nodes:
      gate_proj: {<<: *linear, out_features: hidden, label: Linear gate}
      gate:      {op: SiLU}
      up_proj:   {<<: *linear, from: x, out_features: hidden, label: Linear up}
      gated:     {op: Mul, from: [gate, up_proj]}
      down_proj: {<<: *linear, out_features: embed, label: Linear down}

weights:
  rename:              # name here: name in transformers
    table: model.embed_tokens.weight
    layers: model.layers
    norm1: input_layernorm
    attention: self_attn
    norm2: post_attention_layernorm
    norm: model.norm
    head: lm_head
  aliases: {lm_head.weight: table}   # where the two are tied
  config:
    hidden_size:         {value: embed, identifies: true}
    model_type:          {one_of: [llama, mistral]}
    num_attention_heads: heads
    num_key_value_heads: kv_heads
    rms_norm_eps:        {value: eps, default: 1e-6}
    hidden_act:          {one_of: [silu, swish]}
    sliding_window:      none
    # transformers 5 gathers the rotary settings in rope_parameters.
    rope_parameters.rope_theta: {value: rope_base, also: rope_theta, default: 10000}
    rope_parameters.rope_type:
      one_of: "['default', 'llama3'] if rope_factor == 1 else ['llama3']"
      also: [rope_parameters.type, rope_scaling.rope_type, rope_scaling.type]
    rope_parameters.factor:           {value: rope_factor, also: rope_scaling.factor, default: 1}
    rope_parameters.low_freq_factor:  {value: rope_low, also: rope_scaling.low_freq_factor}
    rope_parameters.high_freq_factor: {value: rope_high, also: rope_scaling.high_freq_factor}
    rope_parameters.original_max_position_embeddings:
      value: rope_context
      also: rope_scaling.original_max_position_embeddings
    rope_parameters.partial_rotary_factor: {value: 1, also: partial_rotary_factor}
