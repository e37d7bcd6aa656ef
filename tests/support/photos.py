"""Photos and small specs for testing predict."""

from PIL import Image
from support.sensitive import images

PROBE = """
inputs: {image: [%(channels)s, 32, 48]}
nodes:
  maps:   {op: Conv2d, out_channels: 6, kernel_size: 1}
  labels: {op: Argmax, dim: 1}
  pooled: {op: AdaptiveAvgPool2d, from: maps, output_size: 2}
  four:   {op: Flatten, start_dim: 2}
  flat:   {op: Flatten}
  few:    {op: Slice, from: four, dim: 1, stop: 3}
outputs: [maps, labels, four, flat, few]
task: {%(task)s}
"""


def probe(task, channels=3):
    """A spec with an output of each shape that a task may read."""
    return PROBE % {"task": task, "channels": channels}


def photo(height, width, seed=0):
    pixels = images(1, height, width, seed=seed)[0].permute(1, 2, 0) * 255
    return Image.fromarray(pixels.byte().contiguous().numpy())
