"""The live preview: redraws a spec whenever it or a file that it uses is saved.

preview   checks each save, and tells every open tab the outcome
watching  waits for a file to change, appear or go
server    the page and its stream of events, on loopback
"""

from nnspec.project.serve.preview import Preview
from nnspec.project.serve.server import Server

__all__ = ["Preview", "Server"]
