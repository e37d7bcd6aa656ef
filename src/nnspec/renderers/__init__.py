"""From the checked graph to posters, pages and tables. Nothing here needs torch.

formats  picks the renderer for a file's suffix
poster   what a poster says; `layout` places it, with `typography` and `themes`
figure   one picture for a paper, laid out for a physical size
svg      draws the result, with `styles`; `converting` makes PNG and PDF, and `page` adds script
text     summaries, differences and DOT
numbers  counts and costs, in words
"""
