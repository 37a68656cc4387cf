! Sums in Fortran. fortran.c lists them. An intrinsic has no start value, so the start is its first term.

subroutine intrinsic_sum(n, x, y, index, out) bind(c)
  integer, value :: n
  real(8) :: x(n), y(n), out(7)
  integer :: index(n)
  out(1) = sum([out(1), x, y])
end

subroutine intrinsic_dot(n, x, y, index, out) bind(c)
  integer, value :: n
  real(8) :: x(n), y(n), out(7)
  integer :: index(n)
  out(1) = dot_product([out(1), x], [1d0, y])
end

subroutine masked_sum(n, x, y, index, out) bind(c)
  integer, value :: n
  real(8) :: x(n), y(n), out(7)
  integer :: index(n)
  out(1) = sum([out(1), x], mask=[1d0, y] > 0)
end

subroutine complex_sum(n, x, y, index, out) bind(c)
  integer, value :: n
  real(8) :: x(n), y(n), out(7)
  integer :: index(n)
  complex(8) :: s
  s = sum(cmplx([out(1), x], [out(2), y], 8))
  out(1:2) = [s%re, s%im]
end

subroutine into_argument(n, x, y, index, out) bind(c)
  integer, value :: n
  real(8) :: x(n), y(n), out(7)
  integer :: index(n), i
  do i = 1, n
    out(1) = out(1) + x(index(i) + 1)
  end do
end

! CICE's, whose total across processes is reported instead.
subroutine masked_nest(n, x, y, index, out) bind(c)
  integer, value :: n
  real(8) :: x(n), y(n), out(7), s
  integer :: index(n), i, row
  s = out(1)
  do row = 1, n, 12
    do i = row, min(row + 11, n)
      s = merge(s + x(i), s, y(i) > 0)
    end do
  end do
  out(1) = s
end

subroutine parallel_dot(n, x, y, index, out) bind(c)
  integer, value :: n
  real(8) :: x(n), y(n), out(7), s
  integer :: index(n), i
  s = out(1)
  !$omp parallel do reduction(+:s) schedule(static, 7)
  do i = 1, n
    s = s + x(i) * y(i)
  end do
  out(1) = s
end

subroutine parallel_complex(n, x, y, index, out) bind(c)
  integer, value :: n
  real(8) :: x(n), y(n), out(7)
  integer :: index(n), i
  complex(8) :: s
  s = cmplx(out(1), out(2), 8)
  !$omp parallel do reduction(+:s) schedule(dynamic, 33)
  do i = 1, n
    s = s + cmplx(x(i), y(i), 8)
  end do
  out(1:2) = [s%re, s%im]
end

! SALMON's.
subroutine collapsed(n, x, y, index, out) bind(c)
  integer, value :: n
  real(8) :: x(n), y(n), out(7), s
  integer :: index(n), i, row, part
  s = out(1)
  !$omp parallel do reduction(+:s) collapse(2) private(i)
  do row = 0, (n + 11) / 12 - 1
    do part = 0, 2
      do i = 12 * row + 4 * part + 1, min(12 * row + 4 * part + 4, n)
        s = s + x(i)
      end do
    end do
  end do
  out(1) = s
end

subroutine parallel_simd(n, x, y, index, out) bind(c)
  integer, value :: n
  real(8) :: x(n), y(n), out(7), s
  integer :: index(n), i
  s = out(1)
  !$omp parallel do simd reduction(+:s)
  do i = 1, n
    s = s + x(i)
  end do
  out(1) = s
end

subroutine array_clause(n, x, y, index, out) bind(c)
  integer, value :: n
  real(8) :: x(n), y(n), out(7)
  integer :: index(n), i
  !$omp parallel do reduction(+:out)
  do i = 1, n
    out(mod(index(i), 7) + 1) = out(mod(index(i), 7) + 1) + x(i)
  end do
end

subroutine allocated_clause(n, x, y, index, out) bind(c)
  integer, value :: n
  real(8) :: x(n), y(n), out(7)
  real(8), allocatable :: bins(:)
  integer :: index(n), i, bin
  bins = out
  !$omp parallel do reduction(+:bins) private(bin)
  do i = 1, n
    bin = mod(index(i), 7) + 1
    bins(bin) = bins(bin) + x(i)
  end do
  out = bins
end

subroutine critical_fold(n, x, y, index, out) bind(c)
  integer, value :: n
  real(8) :: x(n), y(n), out(7), s
  integer :: index(n), i
  !$omp parallel private(s)
  s = 0
  !$omp do
  do i = 1, n
    s = s + x(i)
  end do
  !$omp critical
  out(1) = out(1) + s
  !$omp end critical
  !$omp end parallel
end

subroutine atomic_scatter(n, x, y, index, out) bind(c)
  integer, value :: n
  real(8) :: x(n), y(n), out(7)
  integer :: index(n), i
  !$omp parallel do
  do i = 1, n
    !$omp atomic
    out(mod(index(i), 7) + 1) = out(mod(index(i), 7) + 1) + x(i)
  end do
end
