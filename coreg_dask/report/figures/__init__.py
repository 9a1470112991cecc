"""Each `plot_` function takes a run's `Result` and returns a matplotlib figure that pyplot knows nothing of."""
