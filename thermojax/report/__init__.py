"""Self-contained HTML pages, and the plots that jobs share."""
