"""What needs torch, apart from importing a module.

build      runs generated source
verify     proves that a module is a spec's network
weights    loads and saves checkpoints
optimize   makes a faster copy for inference
export     writes ONNX
predict    from a photo to what is in it
timing     the latency of several models, side by side

They share these:

capture      runs any module once, and records its ATen calls
tracer       traces one with torch.fx; `meta` makes runs on meta tensors quick
modules      a module's precision, example inputs and mode; `dtypes` has ours as PyTorch's
differences  how far apart two tensors are, and may be
sensitive    weights and inputs under which a wrong network gives a different answer
callables    finds the module that `MODULE:CALLABLE` names
private      all that we use of PyTorch's private API
"""
