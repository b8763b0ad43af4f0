"""Reports on runs that have ended: one offline page, or Markdown."""
