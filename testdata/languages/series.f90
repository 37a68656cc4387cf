module series
contains
  real(8) function harmonic(count)
    integer, intent(in) :: count
    harmonic = sum([(1d0 / i, i = 1, count)])
  end function
end module
