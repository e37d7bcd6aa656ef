nnspec: 1
name: eomt-panoptic
extends: eomt-instance
title: EoMT {variant} panoptic
proof: libreyolo, with random weights
doc: >-
  Divides a {height} × {width} image into objects and regions of {classes} classes.
  Each pixel goes to the strongest of {queries} queries.

params: {classes: 133}

task:
  kind: panoptic
  logits: class_logits
  masks: mask_logits
  things: 80 if classes == 133 else classes    # COCO lists its countable classes first
  fit: letterbox
  rounding: nearest
  resizer: torch
