"""exp(A) b and its derivatives: by a series in A, or where A's norm is large, by a quicker way."""
