"""From the checked graph to posters, pages and tables.

formats     picks the renderer for a file's suffix
poster      what a poster says; `layout` places it, with `typography` and `themes`
svg         draws the result; `converting` makes PNG and PDF of it, and `page` makes it interactive
dot         the whole graph, for Graphviz
summary     shapes and costs, and `diff` changes, as `tables` of `numbers`
resolved    one variant as a spec that stands alone
schema      the JSON Schema and the op reference
gallery     the index of a generated folder
"""
