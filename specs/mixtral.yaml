nnspec: 1
name: mixtral
extends: llama
title: "Mixtral {'8x7B' if variant == '8x7b' else variant}"
label: Sparse mixture-of-experts language model
source: "Jiang et al., Mixtral of Experts, 2024 (arXiv:2401.04088)"
proof: transformers, with random weights
notes:
  - Each layer has {expert_count} MLPs, and each token runs {chosen} of them.
  - No position is added to the tokens. Attention rotates its queries and keys instead.

params: {context: 32768}

variants:
  8x7b: {extends: 8b, vocabulary: 32000, rope_base: 1000000, expert_count: 8, chosen: 2}

edits:
  DecoderBlock.mlp:   {set: {op: SparseMixture}}
  # Attention hides later keys and shares heads by itself, which is quicker.
  mask:               {set: {when: false, else: none}}
  GroupedAttention.k: {set: {when: false}}
  GroupedAttention.v: {set: {when: false}}

poster:
  table: [embed, depth, heads, kv_heads, hidden, expert_count, chosen, vocabulary, rope_base]
  symbols: {embed: E, depth: n, heads: h}

blocks:
  SparseMixture:
    label: Mixture of experts
    notes:
      - The router chooses afresh for every token, in every layer.
      - The chosen experts' results are summed, each times its share.
    inputs: {x: {label: Tokens}}
    nodes:
      router:  {op: Linear, out_features: expert_count, bias: false, weight_init: normal, weight_std: 0.02, label: Score each expert}
      best:    {op: TopK, k: chosen, label: "Choose the best {chosen}"}
      shares:  {op: Softmax, from: best.values, dim: -1, label: Shares of the chosen}
      experts: {op: SwiGLU, from: x, experts: expert_count, route: [best.indices, shares], label: Experts}

weights:
  rename:              # name here: name in Mistral's files for transformers
    mlp: block_sparse_moe
    router: gate
    gate_proj: w1
    down_proj: w2
    up_proj: w3
  layouts:
    stacked:           # as transformers 5 holds them in memory
      rename:
        mlp: mlp
        experts.{e}.gate_proj.weight: experts.gate_up_proj
        experts.{e}.up_proj.weight: experts.gate_up_proj
        experts.{e}.down_proj.weight: experts.down_proj
      fused: [gate_up_proj]
      stacked: [experts]
  config:
    model_type:          "'mixtral'"
    num_local_experts:   expert_count
    num_experts_per_tok: {value: chosen, default: 2}
    rms_norm_eps:        {value: eps, default: 1e-5}
    rope_parameters.rope_theta: {value: rope_base, also: rope_theta, default: 1000000}
