"""Presentation of results: text tables, figures, exports and HTML pages."""
