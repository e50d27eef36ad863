"""Linear solvers: what they share, the libraries behind them, and the checks on their answers."""
