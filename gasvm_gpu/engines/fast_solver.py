"""What the `cpu` and `cuda` solvers share. The kernels get each constant here as a define.

A *row* is one of the class pair's, its first class and then its second. A *member* is a row in Newton's basis.
"""

SNAP = 1e-12  # a coefficient this near its bound, or a sum this near zero, relative to their size, is on it
LEAST_CURVATURE = 1e-12  # LIBSVM's tau
LOOSE_TOL = 0.05  # a fit with this `tol` or more only ranks chromosomes: it starts cold, and its steps are bounded
LOOSE_STEPS = 200  # that bound, for each row
# A seeded fit is made again from cold if over this share of its held-out values are within so many `tol` of zero.
CLOSE_CALL_SHARE, CLOSE_CALL = 0.0625, 10.0
SMO_TOL = 0.999  # of `tol`: a little tighter, so that the float64 check usually agrees
LONG_RUN = 20  # SMO steps per row between checks, once Newton is ruled out; before that, about a half
STEP_OVERHEAD = 100.0  # an SMO step costs its rows and this many more
STALL = 40  # Newton steps per row, after which SMO finishes the fit, as it does when the basis is full
ENTRANTS = 32  # rows that a Newton round may bring into the basis; on `cuda` each has a lane of a warp
ROUND_END, ROUND_TOL = 0.1, 0.4  # a round ends with violations at this share of its first worst, or of `tol`
UNEVEN = 0.1  # of that level: members whose gradients differ by more take a step before any entrant comes
BULK_PIVOT = 1e-4  # a row that is more nearly dependent enters alone, followed by a step, which is quicker
LEAST_PIVOT, TINY_PIVOT = 1e-9, 1e-14  # relative to the curvature between the row and member 0, and absolute
# Newton takes over once steps * (rows + STEP_OVERHEAD) passes NEWTON_COST * (SQUARE * rows^2 + CUBE * free rows^3), if
# HEADROOM more members would fit in the basis. Only these differ between the solvers.
NEWTON_COST = 0.1
SQUARE, CPU_CUBE = 10.0, 3.0  # on cuda, CUBE is 1
CPU_HEADROOM, CUDA_HEADROOM = 2 * ENTRANTS + 1, ENTRANTS  # a block's basis may hold as few as 256, the CPU's 1,024
CUDA_SLOW_FLOAT64 = 8.0  # multiplies the cost on a card with slow float64: only Newton works in it

DEFINES = tuple((name, repr(value)) for name, value in dict(globals()).items() if name.isupper())
