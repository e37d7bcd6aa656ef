nnspec: 1
name: yolox
title: YOLOX-{upper(variant)}
doc: Finds objects of {classes} classes in a {height} × {width} image, with one box for each cell and no anchors.
source: "Ge et al., YOLOX: Exceeding YOLO Series in 2021"
proof: libreyolo, with random weights
imports: [yolo9]       # for Conv and Cells

params:
  classes: 80
  height: 640
  width: 640
  decode: true

variants:
  s: {channels: 32, depth: 1}
  m: {channels: 48, depth: 2}
  l: {channels: 64, depth: 3}

inputs:
  image: [3, height, width]

nodes:
  backbone: {op: Backbone}
  neck: {op: Neck, from: [backbone.c3, backbone.c4, backbone.c5]}
  head: {op: Head, each: neck, label: "P{3 + i} from neck; stride {8 * 2 ** i}"}
  predictions: {op: Decode, when: decode, else: none}

outputs: {predictions, raw: head}

task: {kind: detect, output: predictions, fill: 114, channel_order: bgr, scale: 1, multi_label: false}

poster:
  symbols: {channels: C}

blocks:
  Backbone:
    label: CSPDarknet backbone
    inputs: {x: {label: "BGR image, 0 to 255"}}
    notes: [The neck reads the tagged tensors.]
    nodes:
      focus: {op: Focus}
      stem:  {op: Conv, out: channels, k: 3}
      down2: {op: Conv, out: 2 * channels, k: 3, s: 2}
      c2:    {op: CSP, n: depth, label: C2}
      down3: {op: Conv, out: 4 * channels, k: 3, s: 2}
      c3:    {op: CSP, n: 3 * depth, label: C3}
      down4: {op: Conv, out: 8 * channels, k: 3, s: 2}
      c4:    {op: CSP, n: 3 * depth, label: C4}
      down5: {op: Conv, out: 16 * channels, k: 3, s: 2}
      spp:   {op: SPP}
      c5:    {op: CSP, residual: false, label: C5, expect: [16 * channels, height // 32, width // 32]}
    outputs: [c3, c4, c5]

  Neck:
    label: Top-down and bottom-up neck
    notes: ["Meaning flows to the fine maps, and then detail flows back to the coarse ones."]
    inputs: [c3, c4, c5]
    nodes:
      thin5:   {op: Conv, from: c5, out: c4.channels}
      up4:     {op: Upsample, scale_factor: 2, mode: nearest}
      with_c4: {op: Concat, from: [up4, c4], dim: 1}
      n4:      {op: CSP, out: c4.channels, residual: false, label: N4}
      thin4:   {op: Conv, out: c3.channels}
      up3:     {op: Upsample, scale_factor: 2, mode: nearest}
      with_c3: {op: Concat, from: [up3, c3], dim: 1}
      p3:      {op: CSP, out: c3.channels, residual: false, label: P3}
      down4:   {op: Conv, out: c3.channels, k: 3, s: 2}
      with_n4: {op: Concat, from: [down4, thin4], dim: 1}
      p4:      {op: CSP, residual: false, label: P4}
      down5:   {op: Conv, out: c4.channels, k: 3, s: 2}
      with_c5: {op: Concat, from: [down5, thin5], dim: 1}
      p5:      {op: CSP, residual: false, label: P5}
    outputs: [p3, p4, p5]

  Head:
    label: Decoupled head
    notes: ["One tower says where an object is, and the other says what it is."]
    params: {hidden: 4 * channels}
    nodes:             # a bias of -log(99) starts a probability at 0.01
      stem:    {op: Conv, out: hidden}
      where:   {op: Conv, repeat: 2, out: hidden, k: 3}
      box:     {op: Conv2d, out_channels: 4, kernel_size: 1, label: Box}
      object:  {op: Conv2d, from: where, out_channels: 1, kernel_size: 1, bias_init: -log(99), label: Objectness}
      what:    {op: Conv, from: stem, repeat: 2, out: hidden, k: 3}
      classes: {op: Conv2d, out_channels: classes, kernel_size: 1, bias_init: -log(99), label: Classes}
      raw:     {op: Concat, from: [box, object, classes], dim: 1}

  Decode:
    notes:
      - "{join.shape[2]} candidate boxes in all."
      - A score threshold and NMS pick the detections from these candidates.
    nodes:
      flat:    {op: Flatten, each: x, start_dim: 2, label: Flatten spatial axes}
      join:    {op: Concat, dim: 2, label: Join scales}
      parts:   {op: Split, sizes: [4, 1, classes], dim: 1, doc: "Box, objectness, classes"}
      cells:   {op: Cells, each: x, stride: 8 * 2 ** i}
      grid:    {op: Concat, dim: 2, label: Join scales}
      boxes:   {op: Corners, from: [grid, parts.0]}
      object:  {op: Sigmoid, from: parts.1, label: Objectness}
      kinds:   {op: Sigmoid, from: parts.2, label: Class probabilities}
      scores:  {op: Mul, from: [object, kinds], label: Scores}
      out:     {op: Concat, from: [boxes, scores], dim: 1, label: Join boxes and scores}

  Corners:
    label: Offsets to corners
    doc: The centre is the cell's corner plus the offset, and the size is exp(log size). In pixels, as xyxy.
    poster: {draw: box, kind: math}
    inputs: [grid, box]
    nodes:
      parts:  {op: Chunk, from: box, chunks: 2, dim: 1}
      cell:   {op: Split, from: grid, sizes: [2, 1], dim: 1}
      corner: {op: Sub, from: cell.0, other: 0.5}
      centre: {op: Add, from: [corner, parts.0]}
      size:   {op: Exp, from: parts.1}
      reach:  {op: Div, other: 2}
      low:    {op: Sub, from: [centre, reach]}
      high:   {op: Add, from: [centre, reach]}
      xyxy:   {op: Concat, from: [low, high], dim: 1}
      pixels: {op: Mul, from: [xyxy, cell.1]}

  Focus:
    doc: Moves each 2 × 2 square of pixels into the channels.
    poster: {draw: box, kind: resample}
    nodes:
      squares: {op: Reshape, shape: [x.channels, "x.shape[2] // 2", 2, "x.shape[3] // 2", 2]}
      corners: {op: Permute, dims: [0, 5, 3, 1, 2, 4]}    # PixelUnshuffle gives another order
      stack:   {op: Flatten, end_dim: 3}

  CSP:
    notes: ["Cross-stage partial: half of the width goes round the bottlenecks."]
    params: {out: x.channels, n: depth, residual: true}
    nodes:
      conv1: {op: Conv, out: out // 2}
      m:     {op: Bottleneck, repeat: n, residual: residual}
      conv2: {op: Conv, from: x, out: out // 2}
      join:  {op: Concat, from: [m, conv2], dim: 1}
      conv3: {op: Conv, out: out}

  Bottleneck:
    notes: ["{'In C2 to C4, the input is added back.' if residual else 'In C5 and the neck, there is no shortcut.'}"]
    params: {residual}
    nodes:
      conv1: {op: Conv, out: x.channels}
      conv2: {op: Conv, out: x.channels, k: 3}
      sum:   {op: Add, from: [conv2, x], when: residual}

  SPP:
    notes: ["Spatial pyramid pooling: each cell sees its surroundings at three ranges."]
    nodes:
      conv1:  {op: Conv, out: x.channels // 2}
      pool5:  {op: MaxPool2d, kernel_size: 5, stride: 1, padding: 2}
      pool9:  {op: MaxPool2d, from: conv1, kernel_size: 9, stride: 1, padding: 4}
      pool13: {op: MaxPool2d, from: conv1, kernel_size: 13, stride: 1, padding: 6}
      join:   {op: Concat, from: [conv1, pool5, pool9, pool13], dim: 1}
      conv2:  {op: Conv, out: x.channels}

weights:
  rename:              # name here: name in the checkpoint
    backbone.stem: backbone.backbone.stem.conv
    backbone.down{n}: backbone.backbone.dark{n}.0
    backbone.spp: backbone.backbone.dark5.1
    backbone.c5: backbone.backbone.dark5.2
    backbone.c{n}: backbone.backbone.dark{n}.1
    neck.thin5: backbone.lateral_conv0
    neck.n4: backbone.C3_p4
    neck.thin4: backbone.reduce_conv1
    neck.p3: backbone.C3_p3
    neck.down{n}: backbone.bu_conv{6 - n}
    neck.p{n}: backbone.C3_n{n - 1}
    head.{i}.stem: head.stems.{i}
    head.{i}.where: head.reg_convs.{i}
    head.{i}.what: head.cls_convs.{i}
    head.{i}.box: head.reg_preds.{i}
    head.{i}.object: head.obj_preds.{i}
    head.{i}.classes: head.cls_preds.{i}
