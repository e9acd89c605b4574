"""The cohort and what it holds: images, labels, covariates, checks, splits and simulations."""
