"""How fast built and optimised models run beside their references: float32, batch 1, two threads."""

import sys
import time
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from timing import race, show

THREADS = 2
TOKENS = 128


def yolo9():
    from libreyolo.models.yolo9.nn import LibreYOLO9Model

    return LibreYOLO9Model("t")


def eomt():
    from support.oracles import eomt_wrapper

    return eomt_wrapper("s", 512)


def families():
    """For each other family: a spec, its params, and a constructor for its reference."""
    import transformers as hf
    from libreyolo.models.yolox.nn import LibreYOLOXModel
    from monai.networks.nets import BasicUNet
    from torchvision import models

    small = {"hidden_size": 384, "num_hidden_layers": 12, "num_attention_heads": 6}
    vit = hf.ViTConfig(**small, intermediate_size=1536, num_labels=1000)
    llama = hf.LlamaConfig(
        hidden_size=576,
        num_hidden_layers=30,
        num_attention_heads=9,
        num_key_value_heads=3,
        intermediate_size=1536,
        vocab_size=49152,
        tie_word_embeddings=True,
        use_cache=False,
    )
    features = (32, 64, 128, 256, 512, 32)
    return [
        ("resnet:r50", {}, models.resnet50),
        ("convnext:t", {}, models.convnext_tiny),
        ("swin:t", {}, models.swin_t),
        ("vit:s16", {}, lambda: hf.ViTForImageClassification(vit)),
        ("dinov2:s", {}, lambda: hf.Dinov2Model(hf.Dinov2Config(**small, image_size=518))),
        ("unet:s", {}, lambda: BasicUNet(2, 3, 2, features, act="relu", norm="batch", bias=False)),
        ("yolox:s", {}, lambda: LibreYOLOXModel("s", 80)),
        (
            "detr:r50",
            {"height": 320, "width": 416},
            lambda: hf.DetrForObjectDetection(hf.DetrConfig(num_labels=91)),
        ),
        (
            "gpt2:small",
            {"length": TOKENS},
            lambda: hf.GPT2LMHeadModel(hf.GPT2Config(use_cache=False)),
        ),
        ("llama:135m", {"length": TOKENS}, lambda: hf.LlamaForCausalLM(llama)),
    ]


def prepare(spec, params, *references):
    """The models get weights that keep activations away from denormals, which are slow."""
    import torch
    from support.sensitive import sensitise

    import nnspec
    from nnspec.pytorch.modules import example_inputs

    arch = nnspec.load(spec, **params)
    [x] = example_inputs(arch.checked, 1, torch.float32, "cpu")
    return arch, *(sensitise(make(), x) for make in (arch.build, *references)), x


def timed_optimize(arch, model):
    start = time.perf_counter()
    fast = arch.optimize(model)
    print(f"\nOptimising {arch.name} takes {time.perf_counter() - start:.1f} s")
    return fast


def compare(title, networks, x, rounds):
    """The first network is the baseline."""
    import torch

    with torch.no_grad():
        jobs = {name: partial(network, x) for name, network in networks.items()}
        show(title, race(jobs, rounds), next(iter(jobs)))


def compare_backward(title, networks, x, rounds):
    """In evaluation mode, where the references give the same outputs as the specs."""
    import torch
    from torch.utils._pytree import tree_leaves

    def step(network, names):
        network.zero_grad()
        with torch.enable_grad():
            found = network(x)
            sum(y.mean() for y in tree_leaves([found[name] for name in names])).backward()

    jobs = {name: partial(step, *pair) for name, pair in networks.items()}
    show(title, race(jobs, rounds), next(iter(jobs)))


def in_openvino(path, **settings):
    import openvino

    settings |= {"INFERENCE_NUM_THREADS": THREADS, "ENABLE_CPU_PINNING": False}
    compiled = openvino.Core().compile_model(path, "CPU", settings)
    request = compiled.create_infer_request()
    return lambda x: request.infer([x.numpy()], share_inputs=True, share_outputs=True)


def in_onnxruntime(path):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    # A session that spins while it waits would take the cores from the next one.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(path, options)
    return lambda x: session.run(None, {session.get_inputs()[0].name: x.numpy()})


def yolo9_t(folder):
    import copy

    import torch

    arch, model, reference, x = prepare("yolo9:t", {}, yolo9)
    fused = copy.deepcopy(reference)
    fused.fuse()
    networks = {"libreyolo, fused": fused, "libreyolo": reference, "build()": model}
    compare("YOLO9-T", networks | {"optimize()": timed_optimize(arch, model)}, x, 101)
    pairs = {"libreyolo": (reference, ["raw_outputs"]), "build()": (model, ["raw"])}
    compare_backward("YOLO9-T, forward and backward", pairs, x, 41)

    fused.head.export = True
    torch.onnx.export(fused, (x,), folder / "theirs.onnx", dynamo=False, opset_version=17)
    files = {
        "libreyolo, fused": folder / "theirs.onnx",
        "export()": arch.export(model, folder / "plain.onnx"),
        "export(optimize=True)": arch.export(model, folder / "fast.onnx", optimize=True),
    }
    compare("YOLO9-T in onnxruntime", {k: in_onnxruntime(v) for k, v in files.items()}, x, 61)


def eomt_s():
    arch, model, reference, x = prepare("eomt:s", {}, eomt)

    networks = {
        "libreyolo": reference,
        # The spec also gives each pixel's label, which the reference leaves to its caller.
        "libreyolo, and argmax for the labels": lambda x: reference(x)["semantic_logits"].argmax(1),
        "build()": model,
        "optimize()": timed_optimize(arch, model),
    }
    compare("EoMT-s with guidance", networks, x, 15)
    pairs = {"libreyolo": (reference, ["semantic_logits"]), "build()": (model, ["scores"])}
    compare_backward("EoMT-s, forward and backward", pairs, x, 7)


def settle(job):
    """The last runtime's threads spin for a while, and this one's have gone to sleep."""
    time.sleep(0.03)
    job()


def runtimes(folder):
    """`optimize` beside the runtimes that take the ONNX export. OpenVINO is no dependency."""
    import copy

    import torch

    if not find_spec("openvino"):
        print("\nThe comparison of runtimes needs `pip install --no-deps openvino`")
        return
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    torch.set_num_threads(THREADS)
    for spec, rounds in (("yolo9:s", 21), ("resnet:r34", 31)):
        arch, model, x = prepare(spec, {})
        path = arch.export(model, folder / "model.onnx")
        halved = arch.optimize(copy.deepcopy(model).bfloat16())
        single = {
            "OpenVINO": in_openvino(path, INFERENCE_PRECISION_HINT="f32"),
            "onnxruntime": in_onnxruntime(path),
            "optimize()": arch.optimize(model),
        }
        # Both convert the image, but only OpenVINO converts its outputs back.
        half = {
            "OpenVINO": in_openvino(path, INFERENCE_PRECISION_HINT="bf16"),
            "optimize()": lambda x, halved=halved: halved(x.bfloat16()),
        }
        for dtype, networks in (("float32", single), ("bfloat16", half)):
            jobs = {name: partial(network, x) for name, network in networks.items()}
            show(f"{spec} in {dtype}", race(jobs, rounds, before=settle), "OpenVINO")


def models(folder):
    import torch

    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    torch.set_num_threads(THREADS)
    yolo9_t(folder)
    eomt_s()
    for spec, params, make_reference in families():
        arch, model, reference, x = prepare(spec, params, make_reference)
        networks = {
            "reference": reference,
            "build()": model,
            "optimize()": timed_optimize(arch, model),
        }
        compare(f"{spec} on {' × '.join(map(str, x.shape[1:]))}", networks, x, 61)
