"""The support vector machine, stated once: its dual problem, its kernels, a dense solver, and the vote."""
