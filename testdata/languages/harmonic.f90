program main
  use series
  write(*, '(F8.5)') harmonic(1000)
end program
