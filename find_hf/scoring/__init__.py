"""Scoring images: the detector, its verdicts and calibration, devices and runtimes."""
