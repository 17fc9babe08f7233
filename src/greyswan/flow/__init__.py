"""Two-dimensional turbulence: the grid, the equation, time schemes and the two solvers."""
