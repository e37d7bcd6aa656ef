"""libreyolo's networks in float64 under sensitive weights, with their outputs under our names."""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from support.sensitive import difference, images, sensitise


class Oracle(NamedTuple):
    state: dict
    run: Callable

    @torch.no_grad()
    def distance(self, arch, batch):
        """How far a spec's outputs are from the reference's, under the reference's weights."""
        model = arch.build("meta", batch.dtype).eval()
        arch.load_weights(model, self.state)
        return difference(model(batch), self.run(batch))


def yolo9(size, classes=80, p2=False):
    from libreyolo.models.yolo9.nn import LibreYOLO9Model
    from libreyolo.models.yolo9_p2.nn import LibreYOLO9P2Model

    model = (LibreYOLO9P2Model if p2 else LibreYOLO9Model)(size, nb_classes=classes).double()
    sensitise(model, images(2, 96, 96, seed=100))

    def run(batch):
        found = model(batch)
        return {"predictions": found["predictions"], "raw": found["raw_outputs"]}

    return Oracle(model.state_dict(), run)


def eomt(size, pixels, classes=150, queries=100, guidance=True):
    """The wrapper rounds to float32, so this calls the network inside it and ends the job."""
    from libreyolo.models.eomt.nn import IMAGENET_MEAN, IMAGENET_STD

    model = eomt_wrapper(size, pixels, classes, queries, guidance).eomt.double()
    for layer in model.layers:  # its mask is float32, which float64 attention misreads
        layer.register_forward_pre_hook(
            lambda _, inputs: tuple(x if x is None else x.double() for x in inputs)
        )
    mean, std = torch.tensor([IMAGENET_MEAN, IMAGENET_STD], dtype=torch.float64)[..., None, None]

    def run(batch):
        found = model(pixel_values=(batch - mean) / std)
        logits = found.class_queries_logits
        masks = F.interpolate(found.masks_queries_logits, batch.shape[2:], mode="bilinear")
        odds = logits.softmax(-1)[..., :-1].transpose(1, 2)
        scores = (odds @ masks.sigmoid().flatten(2)).unflatten(2, batch.shape[2:])
        labels = scores.argmax(1)
        return {"labels": labels, "scores": scores, "class_logits": logits, "mask_logits": masks}

    return Oracle(model.state_dict(), run)


def eomt_wrapper(size, pixels, classes=150, queries=100, guidance=True):
    """The whole of libreyolo's EoMT, in float32."""
    from libreyolo.models.eomt.nn import LibreEoMTNet

    wrapper = sensitise(LibreEoMTNet(size, classes, pixels, queries))
    wrapper.eomt.attn_mask_probs.fill_(guidance)
    return wrapper
