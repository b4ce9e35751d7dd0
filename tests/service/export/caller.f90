! Uses two libraries at once. Reads events, and prints one result on each line.
program caller
  use libttg
  use libzj
  implicit none
  type(ttg_parameters) :: tops
  type(zj_parameters) :: bosons
  double precision :: top_event(0:3, ttg_particles), events(0:3, zj_particles, 3), me, batch(3)
  double precision :: terms(zj_helicity_me_size), masses(zj_particles), spins(0:3, 0:3, zj_particles)
  integer :: colors(zj_particles), powers(zj_orders)
  integer :: subprocess, order(zj_particles), chosen(3), rows, table(zj_particles, zj_most_helicities)

  read (*, *) top_event, events
  call check(ttg_open("libttg.parameters   ", tops))
  call check(zj_open("libzj.parameters", bosons))
  call check(ttg_point(tops, top_event, alpha_s=0.1d0, me=me))
  print *, me
  call check(zj_find([21, 1, 1, 23], subprocess, order))
  print *, subprocess, order
  call check(zj_point(bosons, events(:, :, 1), subprocess=subprocess, helicity_me=terms))
  print *, terms
  call check(zj_sequence(bosons, 3, events, subprocess=[1, 2, 4], rndhel=[0.1d0, 0.5d0, 0.9d0], &
                         me=batch, helicity_index=chosen))
  print *, batch, chosen
  call check(zj_masses(bosons, subprocess, masses))
  call check(zj_helicities(subprocess, rows, table))
  print *, masses, rows, table(:, 2)
  call check(zj_point(bosons, events(:, :, 1), subprocess=subprocess, spin_correlated=spins))
  call check(zj_point(bosons, events(:, :, 1), subprocess=subprocess, spin_leg=1, &
                      spin_vector=[0d0, 0d0, 1d0, 0d0], me=me))
  call check(zj_colors(subprocess, colors))
  call check(zj_powers("QCD ", powers))
  print *, spins(2, 2, 1), me, colors, powers
  if (zj_point(bosons, events(:, :, 1), subprocess=0, me=me) /= zj_bad_index) stop 2
  print *, trim(zj_message())
  call zj_close(bosons)
  if (zj_point(bosons, events(:, :, 1), subprocess=1, me=me) /= zj_bad_call) stop 3
  stop  ! which would report any floating-point flag that the library had left

contains

  subroutine check(status)
    integer, intent(in) :: status
    if (status /= 0) stop 1
  end subroutine
end program
