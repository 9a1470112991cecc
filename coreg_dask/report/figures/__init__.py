"""Each `plot_` function takes a step's record or a run's result, and returns a figure that pyplot does not track."""
