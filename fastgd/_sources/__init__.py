"""From the user's data to sums over its rows. Solvers see only what these modules compute."""
