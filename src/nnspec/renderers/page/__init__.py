"""The interactive page: a poster, and the means to explore it, in one offline file.

document   the HTML, with its script, styles, fonts and data inlined
data       the JSON that the page reads: an SVG for each variant, and what is known of its boxes
inspector  descriptions and total costs, for each box and panel
scopes     which box each path of calls leads to, and what the boxes say in that call
calls      the shapes and arguments of one call
excerpts   the spec's own lines
comments   leaves the comments out of those
problems   errors and warnings, for a live page

Each script and style sheet opens with its job, and `document` lists them in order. paths.js and
navigation.js hold the page's state.
"""

from nnspec.renderers.page.data import draft_data, page_data
from nnspec.renderers.page.document import draw_live_page, draw_page, draw_waiting_page
from nnspec.renderers.page.problems import problem_data

__all__ = [
    "draft_data",
    "draw_live_page",
    "draw_page",
    "draw_waiting_page",
    "page_data",
    "problem_data",
]
