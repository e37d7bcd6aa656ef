"""A user's folder of specs, and what is made from it.

targets   finds the specs that a command names
generate  keeps their modules and posters up to date; `origins` knows which spec wrote what
gallery   the index of a generated folder
serve     the live preview
embedding a diagram in a page of docs, for `markdown_extension` and `sphinx_extension`
starter   a new spec
schema    the JSON Schema for editors, and the op reference
"""
