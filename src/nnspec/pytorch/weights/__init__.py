"""Checkpoints.

loading      loads and saves them
checkpoints  their files and metadata; `hub` fetches them from Hugging Face
sidecars     the config files beside them; `configs` holds those against the spec
choosing     the rules to read them by, for a whole model or for one part
matching     holds their tensors against a model's; `refitting` finds the variant that would fit
"""
