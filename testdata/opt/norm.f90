! Array descriptors and a call of the Fortran runtime.
subroutine norm(values, total)
  real, intent(in) :: values(:)
  real, intent(out) :: total
  total = sqrt(sum(values * values))
  print *, total
end subroutine
