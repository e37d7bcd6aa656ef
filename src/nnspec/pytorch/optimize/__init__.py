"""Makes a faster, inference-only copy of a model.

pipeline   the whole journey, and the order of the passes
tracing    a module to a program, and back
program    a torch.fx graph of functions, and the edits that passes make
bodies     what experts and scans run, as programs of their own
layers     convolutions and linears, read from nodes
passes     one rewrite in each file; `winograd` and `recurrent` hold kernels for them
check      compares the result with the original
"""
