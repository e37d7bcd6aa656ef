nnspec: 1
name: deepseek
extends: llama
title: DeepSeek-{upper(variant)}
label: Mixture-of-experts language model
source: "DeepSeek-AI, DeepSeek-V3 Technical Report, 2024 (arXiv:2412.19437)"
proof: transformers, with random weights
notes:
  - The first {dense_depth} layers have one wide MLP. In the others, a token runs {chosen} of {expert_count} small ones.
  - The extra layer that predicts a second token in training is left out.

params:
  context: 163840
  eps: 1e-6
  head_width: rope_width   # Llama's rotary blocks get only this part of each head
  rope_factor: 40
  rope_context: 4096
  rope_high: 32
  # The pairs of channels that turn rope_high and rope_low times over the context before stretching.
  turn: 6.283185307179586
  fast_pair: "max(floor(rope_width / 2 * log(rope_context / turn / rope_high) / log(rope_base)), 0)"
  slow_pair: "min(ceil(rope_width / 2 * log(rope_context / turn / rope_low) / log(rope_base)), rope_width - 1)"

variants:
  v3:
    {embed: 7168, depth: 61, dense_depth: 3, vocabulary: 129280, hidden: 18432,
     heads: 128, q_rank: 1536, kv_rank: 512, content_width: 128, rope_width: 64, value_width: 128,
     rope_base: 10000, expert_count: 256, chosen: 8, shared_count: 1, expert_hidden: 2048,
     groups: 8, open_groups: 4, routed_gain: 2.5}

nodes:
  tokens:    {op: Embedding, num_embeddings: vocabulary, embedding_dim: embed, weight_init: normal, weight_std: 0.02, label: Embed each token}
  positions: {op: Positions, from: ids, limit: context}
  turn:      {op: RotaryAngles}
  dense:     {op: DecoderBlock, from: [tokens, turn], repeat: dense_depth, sparse: false}
  sparse:    {op: DecoderBlock, from: [dense, turn], repeat: depth - dense_depth, sparse: true}
  norm:      {op: RMSNorm, eps: eps}
  logits:
    <<: &linear {op: Linear, bias: false, weight_init: normal, weight_std: 0.02}
    out_features: vocabulary
    label: Score every token

edits:
  DecoderBlock:           {set: {params: {sparse}, label: "{'Sparse' if sparse else 'Dense'} decoder block"}}
  DecoderBlock.attention: {set: {op: LatentAttention, from: [norm1, turn]}}
  DecoderBlock.mlp:       {set: {op: Mixture if sparse else SwiGLU}}
  SwiGLU:                 {set: {params: {hidden: hidden}}}
  Rotate.x:               {insert: {paired: {op: EvensFirst}}}

poster:
  table: [embed, depth, heads, q_rank, kv_rank, hidden, expert_hidden, expert_count, chosen, vocabulary]
  symbols: {embed: E, depth: n, heads: h}

blocks:
  LatentAttention:
    label: Multi-head latent attention
    poster: {kind: attention}
    notes:
      - Keys and values come from one latent, so a cache needs {kv_rank} + {rope_width} numbers a token, not {heads * (content_width + rope_width + value_width)}.
      - Position enters through {rope_width} extra channels, whose key all heads share.
    inputs: {x: {label: Tokens}, turn: {label: Cos and sin}}
    nodes:
      q_down:   {<<: *linear, from: x, out_features: q_rank, label: Compress queries}
      q_norm:   {op: RMSNorm, eps: 1e-6}
      q_up:     {<<: *linear, out_features: heads * (content_width + rope_width), label: Expand to queries}
      q_heads:  {op: SplitHeads, heads: heads}
      q_parts:  {op: Split, sizes: [content_width, rope_width], dim: -1, label: Content and position}
      q_turned: {op: Rotate, from: [q_parts.1, turn]}
      q:        {op: Concat, from: [q_parts.0, q_turned], dim: -1, label: Queries}
      sharper:  {op: Mul, when: rope_factor > 1, other: (1 + 0.1 * log(rope_factor)) ** 2, label: YaRN's temperature}
      kv_down:  {<<: *linear, from: x, out_features: kv_rank + rope_width, label: Compress keys and values}
      cached:   {op: Split, sizes: [kv_rank, rope_width], dim: -1, label: Latent and position}
      kv_norm:  {op: RMSNorm, from: cached.0, eps: 1e-6}
      kv_up:    {<<: *linear, out_features: heads * (content_width + value_width), label: Expand to keys and values}
      kv_heads: {op: SplitHeads, heads: heads}
      kv:       {op: Split, sizes: [content_width, value_width], dim: -1, label: Keys and values}
      k_turned: {op: Rotate, from: [cached.1, turn]}
      k_shared: {op: Expand, shape: [heads, -1, -1], label: Share with every head}
      k:        {op: Concat, from: [kv.0, k_shared], dim: -1, label: Keys}
      mixed:    {op: Attend, from: [sharper, k, kv.1], causal: true}
      merged:   {op: MergeHeads}
      o_proj:   {<<: *linear, out_features: embed, label: Linear output}

  Mixture:
    label: Shared and routed experts
    notes: ["Every token runs the shared expert. The chosen ones add their results, each times its share."]
    inputs: {x: {label: Tokens}}
    nodes:
      gate:    {op: Router}
      experts: {op: SwiGLU, from: x, hidden: expert_hidden, experts: expert_count, route: [gate.indices, gate.shares], label: Routed experts}
      shared_experts: {op: SwiGLU, from: x, hidden: shared_count * expert_hidden, label: Shared expert}
      sum:     {op: Add, from: [experts, shared_experts]}

  Router:
    label: Router
    notes:
      - The bias steers the choice, but not the shares.
      - It gets no gradient. Training nudges it to balance the experts' load.
    inputs: {x: {label: Tokens}}
    nodes:
      scores:   {<<: *linear, out_features: expert_count, label: Score each expert}
      affinity: {op: Sigmoid}
      balance:  {op: Parameter, shape: [expert_count], buffer: true, label: Balancing bias}
      biased:   {op: Add, from: [affinity, balance]}
      allowed:  {op: BestGroups}
      best:     {op: TopK, k: chosen, label: "Choose the best {chosen}"}
      picked:   {op: Gather, from: [affinity, best.indices], dim: -1, label: Their unbiased scores}
      unit:     {op: SumToOne}
      shares:   {op: Mul, other: routed_gain, label: Scale the shares}
    outputs: {indices: best.indices, shares}

  BestGroups:
    label: Keep {open_groups} of {groups} groups
    notes: ["A group's experts share a machine, so this limits how far a token is sent."]
    inputs: {x: {label: Scores}}
    nodes:
      grouped: {op: Unflatten, dim: -1, unflattened_size: [groups, -1], label: Into groups}
      leaders: {op: TopK, k: 2, label: Two best of each group}
      merit:   {op: Sum, from: leaders.values, dim: -1, keepdim: true, label: Score each group}
      best:    {op: TopK, k: open_groups, dim: -2, label: Choose the best groups}
      closed:  {op: Constant, value: -.inf, shape: ["x.shape[1]", groups, 1], label: All closed}
      mask:    {op: Scatter, from: [closed, best.indices], dim: -2, value: 0, label: Open the chosen}
      masked:  {op: Add, from: [grouped, mask]}
      flat:    {op: Flatten, start_dim: -2, label: Out of groups}

  SumToOne:
    label: Divide by their sum
    poster: {draw: box, kind: math}
    nodes:
      sum:    {op: Sum, dim: -1, keepdim: true}
      safe:   {op: Add, other: 1e-20}
      shares: {op: Div, from: [x, safe]}

  Stretch:
    label: Stretch the slow rotations (YaRN)
    doc: Pairs up to {fast_pair} keep their rate. From {slow_pair} on, they turn {rope_factor} times slower
    inputs: {rates: {label: Rates}}
    nodes:
      pairs:  {op: Arange, start: -fast_pair, end: rates.features - fast_pair, dtype: precise}
      ramp:   {op: Div, other: "max(slow_pair - fast_pair, 0.001)"}
      slow:   {op: Clamp, min: 0, max: 1, doc: "0 for fast pairs, 1 for slow ones"}
      fall:   {op: Mul, other: 1 / rope_factor - 1}
      share:  {op: Add, other: 1}
      slowed: {op: Mul, from: [rates, share]}

  EvensFirst:
    label: Even channels first
    doc: Parts each pair of neighbours
    poster: {draw: box, kind: layout}
    nodes:
      pairs: {op: Unflatten, dim: -1, unflattened_size: [-1, 2]}
      swap:  {op: Transpose, dim0: -2, dim1: -1}
      flat:  {op: Flatten, start_dim: -2}

weights:
  rename:              # name here: name in DeepSeek's files
    tokens: model.embed_tokens
    logits: lm_head
    dense: model.layers
    sparse.{i}: model.layers.{dense_depth + i}
    q_down: q_a_proj
    q_norm: q_a_layernorm
    q_up: q_b_proj
    kv_down: kv_a_proj_with_mqa
    kv_norm: kv_a_layernorm
    kv_up: kv_b_proj
    gate.scores: gate
    balance: e_score_correction_bias
  ignore: [model.layers.61]   # predicts a second token
  aliases: {lm_head.weight: null}
  layouts:
    stacked:           # as transformers 5 holds them in memory
      rename:
        experts.{e}.gate_proj.weight: experts.gate_up_proj
        experts.{e}.up_proj.weight: experts.gate_up_proj
        experts.{e}.down_proj.weight: experts.down_proj
      fused: [gate_up_proj]
      stacked: [experts]
  config:
    model_type:            "'deepseek_v3'"
    num_key_value_heads:   heads
    qk_nope_head_dim:      content_width
    qk_rope_head_dim:      rope_width
    first_k_dense_replace: dense_depth
    num_experts_per_tok:   chosen
    n_group:               groups
    topk_group:            open_groups
    routed_scaling_factor: routed_gain
    norm_topk_prob:        true
    scoring_func:          "'sigmoid'"
    rope_interleave:       true
    quantization_config.quant_method: none   # float8 weights need their scales
    rope_parameters.rope_type:
      one_of: "['default', 'yarn'] if rope_factor == 1 else ['yarn']"
      also: [rope_parameters.type, rope_scaling.rope_type, rope_scaling.type]
    rope_parameters.low_freq_factor:  null
    rope_parameters.high_freq_factor: null
    rope_parameters.beta_slow: {value: rope_low, also: rope_scaling.beta_slow, default: 1}
    rope_parameters.beta_fast: {value: rope_high, also: rope_scaling.beta_fast, default: 32}
    # Without these two, transformers puts the temperature on the rotated channels alone.
    rope_parameters.mscale:         {value: 1, also: rope_scaling.mscale, default: 1 if rope_factor == 1 else 0}
    rope_parameters.mscale_all_dim: {value: 1, also: rope_scaling.mscale_all_dim, default: 1 if rope_factor == 1 else 0}
