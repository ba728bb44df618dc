"""The Bayesian analysis: a density, a sampler, labels in order, and the evidence."""
