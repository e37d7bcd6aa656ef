nnspec: 1
name: ddpm
title: DDPM-{upper(variant)}
label: Denoising U-Net
doc: >-
  Predicts the noise in a {height} × {width} image, given the step of the diffusion that it has
  reached. Sampling calls it once for each step, from pure noise back to an image.
source: "Ho et al., Denoising Diffusion Probabilistic Models, 2020 (arXiv:2006.11239)"
proof: diffusers, with random weights and trained google/ddpm-cifar10-32
notes:
  - Each level on the way down hands three maps to the level opposite.
  - One network serves every step, since each residual block is told the time.
imports: [blocks, transformer-blocks]

params:
  colours: 3
  groups: 32           # of each GroupNorm
  eps: 1e-6
  dropout: 0.0

variants:
  cifar: {channels: 128, height: 32, width: 32}   # both sides are multiples of 8

inputs:
  image: {shape: [colours, height, width], label: Noisy image}
  step:  {shape: [], dtype: int, label: Timestep}

nodes:
  time:   {op: TimeEmbedding, from: step}
  stem:   {op: Conv2d, from: image, out_channels: channels, kernel_size: 3, padding: 1}
  down1:  {op: Down, from: [stem, time], out: channels}
  halve1: {op: Halve, from: down1.last}
  down2:  {op: Down, from: [halve1, time], out: 2 * channels, attention: true}
  halve2: {op: Halve, from: down2.last}
  down3:  {op: Down, from: [halve2, time], out: 2 * channels}
  halve3: {op: Halve, from: down3.last}
  down4:  {op: Down, from: [halve3, time], out: 2 * channels}
  middle: {op: Middle, from: [down4.last, time]}
  up4:    {op: Up, from: [middle, down4, time]}
  grow3:  {op: Double}
  up3:    {op: Up, from: [grow3, down3, time]}
  grow2:  {op: Double}
  up2:    {op: Up, from: [grow2, down2, time], attention: true}
  grow1:  {op: Double}
  up1:    {op: Up, from: [grow1, down1, time]}
  noise:  {op: NormConv, out: colours, label: Predict the noise, expect: [colours, height, width]}

blocks:
  TimeEmbedding:
    label: Time embedding
    notes: [Fast waves tell neighbouring steps apart; slow ones tell early from late.]
    inputs: {step: {label: Timestep}}
    nodes:
      rates:  {op: Frequencies, count: channels // 2, base: 10000 ** (channels / (channels - 2)),
               doc: From 1 down to 1 / 10000}
      angles: {op: Mul, from: [step, rates]}
      sin:    {op: Sin}
      cos:    {op: Cos, from: angles}
      waves:  {op: Concat, from: [sin, cos], dim: 1}
      mlp:    {op: MLP, hidden: 4 * channels, out: 4 * channels, act: SiLU}
      act:    {op: SiLU}

  Down:
    label: "Down level{', with attention' if attention else ''}"
    notes: [All three maps are skips. The last also goes on down.]
    params: {out, attention: false}
    inputs: {x: {label: Map}, time: {label: Time}}
    nodes:
      res0:  {op: Residual, from: [x, time], out: out}
      attn0: {op: MapAttention, when: attention}
      res1:  {op: Residual, from: [attn0, time], out: out}
      attn1: {op: MapAttention, when: attention}
    outputs: {first: x, second: attn0, last: attn1}

  Middle:
    notes: ["At {x.shape[2]} × {x.shape[3]}, attention over the whole image is cheap."]
    inputs: {x: {label: Map}, time: {label: Time}}
    nodes:
      res0:  {op: Residual, from: [x, time]}
      attn0: {op: MapAttention}
      res1:  {op: Residual, from: [attn0, time]}

  Up:
    label: "Up level{', with attention' if attention else ''}"
    notes: ["Each block takes one skip, the latest first."]
    params: {out: skips.last.channels, attention: false}
    inputs: {x: {label: Map}, skips: {label: Skips}, time: {label: Time}}
    nodes:
      join0: {op: Concat, from: [x, skips.last], dim: 1}
      res0:  {op: Residual, from: [join0, time], out: out}
      attn0: {op: MapAttention, when: attention}
      join1: {op: Concat, from: [attn0, skips.second], dim: 1}
      res1:  {op: Residual, from: [join1, time], out: out}
      attn1: {op: MapAttention, when: attention}
      join2: {op: Concat, from: [attn1, skips.first], dim: 1}
      res2:  {op: Residual, from: [join2, time], out: out}
      attn2: {op: MapAttention, when: attention}

  Residual:
    label: Residual block
    notes: [The time adds one number to each channel.]
    params: {out: x.channels}
    inputs: {x: {label: Map}, time: {label: Time}}
    nodes:
      conv1:    {op: NormConv, out: out}
      shift:    {op: Linear, from: time, out_features: out}
      column:   {op: Reshape, shape: [-1, 1, 1], label: Per channel}
      timed:    {op: Add, from: [conv1, column]}
      conv2:    {op: NormConv, out: out, p: dropout}
      shortcut: {op: Conv2d, from: x, when: x.channels != out, out_channels: out, kernel_size: 1}
      sum:      {op: Add, from: [shortcut, conv2]}

  NormConv:
    notes: ["The norm comes first, so the residual path is a plain sum."]
    params: {out, p: 0.0}
    nodes:
      norm: {op: GroupNorm, num_groups: groups, eps: eps}
      act:  {op: SiLU}
      drop: {op: Dropout, when: p > 0, p: p}
      conv: {op: Conv2d, out_channels: out, kernel_size: 3, padding: 1}

  MapAttention:
    label: Attention block
    notes: ["Each pixel is a token, and there is one head."]
    poster: {kind: attention}
    nodes:
      norm:      {op: GroupNorm, num_groups: groups, eps: eps}
      tokens:    {op: Tokens}
      attention: {op: MultiHeadAttention, heads: 1}
      swap:      {op: Transpose, dim0: 1, dim1: 2}
      map:       {op: Reshape, shape: "x.shape[1:]"}
      sum:       {op: Add, from: [x, map]}

  Halve:
    label: Downsample
    doc: Padded right and below
    poster: {draw: box, kind: resample}
    nodes:
      pad:  {op: ZeroPad2d, padding: [0, 1, 0, 1]}
      conv: {op: Conv2d, out_channels: x.channels, kernel_size: 3, stride: 2}

  Double:
    label: Upsample
    doc: Nearest ×2, then a 3×3 convolution
    poster: {draw: box, kind: resample}
    nodes:
      grow: {op: Upsample, scale_factor: 2, mode: nearest}
      conv: {op: Conv2d, out_channels: x.channels, kernel_size: 3, padding: 1}

weights:
  rename:              # name here: name in diffusers
    time.mlp.fc{n}: time_embedding.linear_{n}
    stem: conv_in
    down{n}: down_blocks.{n - 1}
    halve{n}: down_blocks.{n - 1}.downsamplers.0
    middle: mid_block
    up{n}: up_blocks.{4 - n}
    grow{n}: up_blocks.{3 - n}.upsamplers.0
    noise.norm: conv_norm_out
    noise.conv: conv_out
    res{n}: resnets.{n}
    conv{n}.norm: norm{n}
    conv{n}.conv: conv{n}
    shift: time_emb_proj
    shortcut: conv_shortcut
    attn{n}.norm: attentions.{n}.group_norm
    attn{n}.attention: attentions.{n}
    q_proj: to_q
    k_proj: to_k
    v_proj: to_v
    out_proj: to_out.0
  config:
    _class_name:         {value: UNet2DModel, identifies: true}
    act_fn:              {one_of: [silu, swish]}
    attention_head_dim:  2 * channels   # one head, as null means too
    norm_num_groups:     {value: groups, default: 32}
    norm_eps:            {value: eps, default: 1e-5}
    time_embedding_type: positional
    flip_sin_to_cos:     {value: false, default: true}
    freq_shift:          {value: 1, default: 0}
    downsample_padding:  {value: 0, default: 1}
    center_input_sample: false
    mid_block_scale_factor: 1
  layouts:
    published:         # the checkpoints predate today's names
      rename: {q_proj: query, k_proj: key, v_proj: value, out_proj: proj_attn}
