# With the rules that Make has built in.
solver: solver.o
LDFLAGS = -fopenmp
