! As main.c, through a module and an intrinsic.
module totals
contains
  real(8) function total(terms)
    real(8), intent(in) :: terms(:)
    total = sum(terms)
  end function
end module

program main
  use totals
  print '(I0)', nint(total([1d100, 1d0, -1d100]))
end program
