"""From a flat graph to a spec. Nothing here needs torch."""
