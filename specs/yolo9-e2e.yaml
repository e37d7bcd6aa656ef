nnspec: 1
name: yolo9-e2e
extends: yolo9
title: YOLO9-E2E-{upper(variant)}
doc: Finds objects of {classes} classes in a {height} × {width} RGB image, with no need for NMS.
source: "Wang et al., YOLOv9, 2024, with the one-to-one head of Wang et al., YOLOv10, 2024"
proof: libreyolo, with random weights
notes:
  - Drawn before fusion, and without the one-to-many head that only training uses.

# The graph is YOLO9's. What differs is the training: each object is matched to one cell alone.
edits:
  Detect:
    set:
      label: One-to-one head
      notes: ["{raw.shape[2] * raw.shape[3]} locations.", Trained to fire at one location for each object.]
  Decode:
    set:
      notes: ["{join.shape[2]} candidate boxes in all.", "The best scores are the detections, without NMS."]

task: {kind: detect, output: predictions, fill: 114, resizer: opencv, nms: false}

weights:
  rename:
    head.{i}.box{n}: head.one2one_cv2.{i}.{n}
    head.{i}.class{n}: head.one2one_cv3.{i}.{n}
  ignore: [head.cv2, head.cv3]
