"""Figures as Vega-Lite, and tables. Each is defined once, for the page, notebooks and papers."""
