"""Modules that nnspec did not build: checking one against a spec, and writing a spec for one.

callables  finds the module that `MODULE:CALLABLE` names
capture    runs it once, and records a torch.fx graph of ATen calls
borrowing  lends it other weights for that run, and puts everything back
sensitive  weights and inputs under which a wrong network gives a different answer
against    compares its run with that of the spec's own model
importing  turns its graph into a spec
"""
