! OpenMP as flang emits it.
program constructs
  use omp_lib
  implicit none
  integer, save :: mine = 5
  !$omp threadprivate(mine)
  integer :: i, owners(20), total, last, chain, shared_value, copied
  integer(omp_lock_kind) :: lock
  real(8) :: most

  total = 0; most = 0; chain = 1; copied = 0; mine = 9
  call omp_init_lock(lock)
  !$omp parallel copyin(mine) private(shared_value)
  mine = mine + omp_get_thread_num()
  !$omp do lastprivate(last)
  do i = 1, 20
    owners(i) = omp_get_thread_num()
    last = i
  end do
  !$omp do schedule(dynamic, 3) reduction(+:total) reduction(max:most)
  do i = 100, 1, -3
    total = total + i
    most = max(most, real(mod(i * 7, 23), 8))
  end do
  !$omp single
  do i = 1, 10
    !$omp task depend(inout:chain) firstprivate(i) shared(chain)
    chain = mod(chain * 3 + i, 10007)
    !$omp end task
  end do
  !$omp taskwait
  shared_value = chain
  !$omp end single copyprivate(shared_value)
  call omp_set_lock(lock)
  copied = copied + shared_value + mine
  call omp_unset_lock(lock)
  !$omp barrier
  !$omp sections
  !$omp section
  !$omp atomic
  total = total + 1000
  !$omp section
  !$omp critical
  chain = -chain
  !$omp end critical
  !$omp end sections
  !$omp end parallel
  call omp_destroy_lock(lock)
  print '(20I3)', owners
  print *, total, last, most, chain, copied

  ! flang gives an empty loop the largest unsigned number as its last iteration.
  !$omp parallel do reduction(+:total)
  do i = 1, command_argument_count()
    total = total + 1
  end do
  print *, total

  call omp_set_num_threads(3)
  !$omp parallel if(total < 0)
  print *, omp_get_num_threads(), omp_get_level(), omp_in_parallel()
  !$omp end parallel
  !$omp parallel do ordered
  do i = 1, 4
    !$omp ordered
    print *, i, omp_get_thread_num()
    !$omp end ordered
  end do
end program
