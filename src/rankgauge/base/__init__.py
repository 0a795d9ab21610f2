"""What every layer uses: errors, results, options and threads."""
