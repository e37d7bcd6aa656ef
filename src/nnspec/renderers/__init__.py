"""From the checked graph to posters, pages and tables."""
