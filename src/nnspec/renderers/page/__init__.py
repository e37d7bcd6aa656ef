"""The interactive page: a poster, and the means to explore it, in one offline file.

document   the HTML, with its script, styles, fonts and data inlined
data       the JSON that the page reads: an SVG for each variant, and what is known of its boxes
inspector  shapes, arguments and costs, for each box and panel
excerpts   the spec's own lines
comments   leaves the comments out of those

page.css holds the styles. page.js starts the page, with the help of the other scripts.
"""

from nnspec.renderers.page.data import page_data
from nnspec.renderers.page.document import draw_page, draw_waiting_page

__all__ = ["draw_page", "draw_waiting_page", "page_data"]
