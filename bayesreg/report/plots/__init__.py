"""Plots, a subject to a file. Each starts from `canvas.new_figure`."""
