"""The peer: torchview draws libreyolo's YOLO9-T. Needs Graphviz's `dot` on PATH."""

import torch
from libreyolo.models.yolo9.nn import LibreYOLO9Model
from torchview import draw_graph


def draw():
    model = LibreYOLO9Model("t").eval()
    graph = draw_graph(model, input_data=torch.zeros(1, 3, 640, 640), depth=3, device="cpu")
    return graph.visual_graph.pipe("svg")


if __name__ == "__main__":
    assert b"<svg" in draw()
