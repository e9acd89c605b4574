"""The cohort and what it holds: images, labels, covariates, splits and simulations."""
