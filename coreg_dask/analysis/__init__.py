"""From a user's options to an analysis: checking them, taking the steps in order, and the calls that take one step."""
