"""The one training path: warm-up, copula estimation, copula training."""
