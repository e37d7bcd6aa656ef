import pytest
from PIL import Image

import nnspec


@pytest.mark.parametrize("change", ["inputs: {image: [4, height, width]}", "outputs: {raw: head}"])
def test_an_inherited_task_that_no_longer_fits_stops_only_predict(load, change):
    arch = load(f"extends: yolo9\n{change}")
    with pytest.raises(nnspec.SpecError, match="give `test` a `task` of its own"):
        arch.predict("never opened.png", arch.build("meta"))


def test_a_model_remembers_the_names_that_its_checkpoint_recorded(load, tmp_path):
    arch = load("extends: tiny\nparams: {classes: 2}\ntask: {kind: classify}")
    arch.save_weights(arch.build(), tmp_path / "w.pt", metadata={"names": {0: "cat", 1: "dog"}})
    arch.load_weights(model := arch.build(), tmp_path / "w.pt")
    finds = arch.predict(Image.new("RGB", (64, 64)), model).data()["finds"]
    assert {find["name"] for find in finds} == {"cat", "dog"}
