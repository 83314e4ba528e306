"""From sums over the rows to coefficients. `routes` chooses among the solvers."""
