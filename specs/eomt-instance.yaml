nnspec: 1
name: eomt-instance
extends: eomt
title: EoMT {variant} instance
proof: libreyolo, with random weights
doc: >-
  Outlines up to {queries} objects of {classes} classes in a {height} × {width} image.
  Each query names one object and draws its mask.

params: {classes: 80, height: 640, width: 640}

edits:
  task:                # the queries stay apart, so only their masks are enlarged
    set: {op: Upsample, from: logits.masks, size: [height, width], mode: bilinear, label: Enlarge the masks}

outputs: {class_logits: logits.classes, mask_logits: task}

task: {kind: instance, logits: class_logits, masks: mask_logits, fit: letterbox, rounding: nearest, resizer: torch}
