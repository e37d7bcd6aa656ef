"""Attention gives its heads and its reach, however it is spelt."""

from support.posters import Picture

SPELT_OUT = """
inputs: {x: [6, 8]}
nodes: {a: {op: Mixer}, b: {op: Tanh}}
blocks:
  Mixer:
    poster: {draw: %s}
    nodes:
      qkv:     {op: Linear, out_features: 24}
      heads:   {op: Reshape, shape: [6, 3, 2, 4]}
      order:   {op: Permute, dims: [0, 2, 3, 1, 4]}
      parts:   {op: Unbind, dim: 1}
      scaled:  {op: Mul, from: parts.0, other: 0.5}
      keys:    {op: Transpose, from: parts.1, dim0: 2, dim1: 3}
      scores:  {op: MatMul, from: [scaled, keys]}
      weights: {op: Softmax, dim: -1}
      mixed:   {op: MatMul, from: [weights, parts.2]}
      back:    {op: Transpose, dim0: 1, dim1: 2}
      joined:  {op: Flatten, start_dim: 2}
      out:     {op: Linear, out_features: 8}
"""
SAMPLING = """
inputs: {query: [5, 8], maps: [4, 6, 6]}
nodes: {a: {op: Sampler, from: [query, maps]}, b: {op: Tanh}}
blocks:
  Sampler:
    poster: {draw: box}
    inputs: [query, maps]
    nodes:
      offsets: {op: Linear, from: query, out_features: 12}
      grid:    {op: Reshape, shape: [10, 3, 2]}
      samples: {op: GridSample, from: [maps, grid]}
      scores:  {op: Linear, from: query, out_features: 6}
      by_head: {op: Reshape, shape: [5, 2, 3]}
      weights: {op: Softmax, dim: -1}
      flat:    {op: Reshape, shape: [1, 10, 3]}
      mixed:   {op: Mul, from: [samples, flat]}
      sum:     {op: Sum, dim: -1}
"""
TURNS = """
inputs: {x: [4, 9, 8]}
nodes: {a: {op: Near, repeat: 2}, b: {op: Far, repeat: 2}}
blocks:
  Near:
    nodes:
      attend: {op: ScaledDotProductAttention, from: [x, x, x]}
      fc:     {op: Linear, out_features: 8}
      add:    {op: Add, from: [x, fc]}
  Far:
    nodes:
      flat:   {op: Flatten, end_dim: 2}
      attend: {op: ScaledDotProductAttention, from: [flat, flat, flat]}
      fc:     {op: Linear, out_features: 8}
      back:   {op: Unflatten, dim: 1, unflattened_size: [4, 9]}
      add:    {op: Add, from: [x, back]}
"""


def words(arch, name):
    return " ".join(Picture(arch.svg()).nodes[name].lines)


def test_closed_attention_that_is_spelt_out_gives_its_heads(load):
    assert "2 heads" in words(load(SPELT_OUT % "box"), "test/a")


def test_the_parts_of_a_split_are_named_for_the_attention_that_they_reach(load):
    arch = load(SPELT_OUT % "panel")
    assert {"q", "k", "v"} <= {*Picture(arch.svg()).panels["Mixer"].lines}
    assert "2 heads" in words(arch, "Mixer/scores")


def test_attention_that_samples_a_map_gives_its_heads_and_points(load):
    said = words(load(SAMPLING), "test/a")
    assert "2 heads" in said
    assert "each sums 3 points" in said


def test_layers_of_two_classes_say_how_far_they_attend(load):
    arch = load(TURNS)
    assert "windows of 9 tokens" in words(arch, "test/a")
    assert "global attention" in words(arch, "test/b")
