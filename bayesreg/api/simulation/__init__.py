"""The same analysis of many generated data sets."""
