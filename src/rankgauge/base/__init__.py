"""What every layer shares: errors, results, options and compiled kernels."""
