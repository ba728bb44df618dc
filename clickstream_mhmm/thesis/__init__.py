"""The thesis made runnable: its stand-in site, its Monte Carlo study, and a study of criteria."""
