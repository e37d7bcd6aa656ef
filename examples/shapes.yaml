# A YOLO9 small enough to train on a CPU in minutes. See train_shapes.py.
nnspec: 1
name: shapes
extends: yolo9
title: YOLO9 for shapes
params: {classes: 3, height: 128, width: 128, bins: 8}
variants:
  n: {stem: 8, w3: 32, w4: 48, w5: 64, down4: 24, depth: 1}
task: {kind: detect, output: predictions, fit: letterbox, names: ["'square'", "'disc'", "'triangle'"]}
