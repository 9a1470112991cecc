"""Plans and reducers, as pure functions of arrays. A plan is a `Job`, which any worker can do a part of."""
