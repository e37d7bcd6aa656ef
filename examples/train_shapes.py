"""Trains a small YOLO9 from scratch on drawn shapes, then finds them in fresh pictures.

    python examples/train_shapes.py [FOLDER] [STEPS]

Losses are outside the spec language, so this brings a simple one: each shape is the target of
the cells near its centre, at the scale that suits its size.
"""

import random
import sys
from pathlib import Path

import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw
from torchvision.ops import box_iou, generalized_box_iou_loss
from torchvision.transforms.functional import to_tensor

import nnspec

SIZE, STRIDES, BATCH = 128, (8, 16, 32), 16
CELLS = torch.tensor(
    [
        ((column + 0.5) * stride, (row + 0.5) * stride, stride)
        for stride in STRIDES
        for row in range(SIZE // stride)
        for column in range(SIZE // stride)
    ]
)


def picture(rng):
    """An image of up to three shapes that do not touch, with their boxes and classes."""
    image = Image.new("RGB", (SIZE, SIZE), tuple(rng.randrange(90) for _ in range(3)))
    draw, boxes, classes = ImageDraw.Draw(image), [], []
    for _ in range(3):
        side = rng.randrange(18, 60)
        x, y = rng.randrange(SIZE - side), rng.randrange(SIZE - side)
        box = [x, y, x + side, y + side]
        if boxes and box_iou(torch.tensor([box]), torch.tensor(boxes)).any():
            continue
        kind, colour = rng.randrange(3), tuple(rng.randrange(120, 256) for _ in range(3))
        if kind == 2:
            draw.polygon([(x + side / 2, y), (x, y + side), (x + side, y + side)], colour)
        else:
            (draw.rectangle, draw.ellipse)[kind](box, colour)
        boxes.append(box)
        classes.append(kind)
    return image, torch.tensor(boxes, dtype=torch.float), classes


def loss_of(outputs, pictures):
    boxes = outputs["predictions"][:, :4].transpose(1, 2)
    logits = torch.cat([level[:, -3:].flatten(2) for level in outputs["raw"]], 2).transpose(1, 2)
    wanted_scores, wanted_boxes = torch.zeros_like(logits), torch.zeros_like(boxes)
    for number, (_, truths, classes) in enumerate(pictures):
        for box, kind in zip(truths, classes, strict=True):
            stride = 8 if box[2] - box[0] < 40 else 16
            near = ((CELLS[:, :2] - (box[:2] + box[2:]) / 2).abs() <= stride).all(1)
            chosen = near & (CELLS[:, 2] == stride)
            wanted_scores[number, chosen, kind] = 1
            wanted_boxes[number, chosen] = box
    positive = wanted_scores.any(2)
    scoring = F.binary_cross_entropy_with_logits(logits, wanted_scores, reduction="sum")
    placing = generalized_box_iou_loss(boxes[positive], wanted_boxes[positive], "sum")
    return (scoring + 3 * placing) / positive.sum()


def train(model, steps):
    rng = random.Random(0)
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 8e-3, total_steps=steps)
    for step in range(1, steps + 1):
        pictures = [picture(rng) for _ in range(BATCH)]
        loss = loss_of(model(torch.stack([to_tensor(p[0]) for p in pictures])), pictures)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        if step % 50 == 0:
            print(f"step {step}: loss {loss.item():.3f}", flush=True)


def main(folder="build/shapes", steps=500):
    torch.manual_seed(0)
    arch = nnspec.load(Path(__file__).with_name("shapes.yaml"))
    model = arch.build()
    train(model, int(steps))
    arch.save_weights(model, Path(folder, "shapes.safetensors"))

    rng, found, total, extra = random.Random(1), 0, 0, 0
    for number in range(100):
        image, truths, classes = picture(rng)
        result = arch.predict(image, model.eval())
        if number < 8:
            result.save(Path(folder, f"{number}.png"))
        guesses = result.data()["finds"]
        hits = {
            index
            for guess in guesses
            for index, overlap in enumerate(box_iou(torch.tensor([guess["box"]]), truths)[0])
            if overlap > 0.5 and guess["label"] == classes[index]
        }
        found, total, extra = (
            found + len(hits),
            total + len(classes),
            extra + len(guesses) - len(hits),
        )
    print(f"found {found} of {total} shapes in 100 fresh pictures, with {extra} false alarms")


if __name__ == "__main__":
    main(*sys.argv[1:])
