# Builds the estimator, whose sources must be copied here, with a shared library made by libtool.

AC_INIT([estimator], [1])
AM_INIT_AUTOMAKE([foreign])
AC_PROG_CC
LT_INIT([disable-static])
AC_OPENMP
AC_SEARCH_LIBS([cos], [m])
AC_CHECK_FUNC([no_such_function], [AC_MSG_ERROR([a link that should fail did not])])
AC_CHECK_HEADER([no_such_header.h], [AC_MSG_ERROR([a compilation that should fail did not])])
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
