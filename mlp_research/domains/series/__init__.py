"""Forecasts of any series: river flow, load, air quality."""
