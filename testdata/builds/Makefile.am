AM_CFLAGS = $(OPENMP_CFLAGS)

lib_LTLIBRARIES = libparts.la
libparts_la_SOURCES = grid.c solver.c

bin_PROGRAMS = program
program_SOURCES = estimator.c
program_LDADD = libparts.la
