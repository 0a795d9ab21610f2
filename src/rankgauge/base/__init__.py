"""What every layer shares: errors, results, options and threads."""
