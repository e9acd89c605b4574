"""A whole folder, which the browser holds: each request brings all that its answer needs."""
