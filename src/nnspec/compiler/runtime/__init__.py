"""Everything that needs torch.

build       runs generated source
expected    the steps that the spec calls for, written out flat
capture     the torch.fx graphs of what calling a module does
trace       the steps in such a graph, read as our ops
comparison  matches the two lists of steps, and explains the first difference
verify      puts those together, and checks the module's state
dtypes      ours, as PyTorch's
meta        makes runs on meta tensors quick
modules     any module's precision, example inputs and mode
export      ONNX
weights     loads and saves checkpoints
checkpoints their files and metadata; `hub` fetches them from Hugging Face
sidecars    the config files beside them; `configs` holds those against the spec
matching    holds their tensors against a model's; `refitting` finds the variant that would fit
"""
