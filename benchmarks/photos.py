"""From a JPEG file to what is in it, beside libreyolo's own pipeline with the same weights."""

from functools import partial
from pathlib import Path

from timing import NNSPEC, process, race, show

PEER = "libreyolo"


def photos(folder):
    import libreyolo
    import torch

    import nnspec

    photo = str(Path(libreyolo.__file__).with_name("assets") / "parkour.jpg")
    for spec, kind, options, rounds in (
        ("yolo9:t", libreyolo.LibreYOLO9, {}, 9),
        ("yolo9:c", libreyolo.LibreYOLO9, {}, 5),
        ("eomt:s", libreyolo.LibreEoMT, {"task": "semantic"}, 3),
        ("eomt:l", libreyolo.LibreEoMT, {"task": "semantic"}, 1),
    ):
        theirs = kind(None, size=spec[-1], device="cpu", **options)
        state = getattr(theirs.model.eval(), "eomt", theirs.model).state_dict()
        arch = nnspec.load(spec)
        model = arch.build("meta").eval()
        arch.load_weights(model, state)
        jobs = {PEER: partial(theirs, photo), "arch.predict()": partial(arch.predict, photo, model)}
        show(f"Predicting with {spec}, in a live process", race(jobs, rounds), PEER)

        torch.save(state, folder / "weights.pt")
        line = ("predict", spec, photo, "--weights", "weights.pt", "-o", "found.jpg")
        cold = {"nnspec predict": process(NNSPEC, *line, cwd=folder)}
        show(f"Predicting with {spec}, from a cold start to a picture", race(cold, min(rounds, 3)))
