! The cross section of g g > t t~ at 1500 GeV, and how often each colour flow is chosen.
!
!   sigmakin link --fbridge "g g > t t~" -o build/libggtt.so
!   gfortran -Jbuild build/sigmakin.f90 fortran_worker.f90 -Lbuild -lggtt -Wl,-rpath,'$ORIGIN' -o build/worker
!   build/worker                                        # or SIGMAKIN_URL=http://127.0.0.1:8000 build/worker
program fortran_worker
  use, intrinsic :: iso_c_binding, only: c_bool, c_double, c_int, c_ptr
  use sigmakin
  implicit none

  integer(c_int), parameter :: events = 4096, particles = 4, batches = 16
  real(c_double), parameter :: pi = acos(-1d0), pb_gev2 = 3.893793721d8
  real(c_double), parameter :: energy = 1500, top_mass = 173, alpha_s = 0.118d0
  real(c_double), parameter :: beam = energy/2, beta = sqrt(1 - (top_mass/beam)**2)
  ! Two-body phase space, divided by the flux.
  real(c_double), parameter :: weight = pb_gev2*beta/(8*pi)/(2*energy**2)

  type(c_ptr) :: bridge
  real(c_double) :: momenta(0:3, particles, events), me(events), gs(events), rndhel(events), rndcol(events)
  real(c_double) :: total = 0, squares = 0, first_flow = 0, tried
  integer(c_int) :: helicity(events), color(events), color_channel(events) = 0
  integer :: batch, event

  call random_init(repeatable=.true., image_distinct=.false.)
  call fbridgecreate(bridge, events, particles, 4)
  gs = sqrt(4*pi*alpha_s)
  do batch = 1, batches
    do event = 1, events
      momenta(:, :, event) = flat_event()
    end do
    call random_number(rndhel)
    call random_number(rndcol)
    call fbridgesequence_nomultichannel(bridge, momenta, gs, rndhel, rndcol, color_channel, &
                                        me, helicity, color, .false._c_bool)
    total = total + weight*sum(me)
    squares = squares + weight**2*sum(me**2)
    first_flow = first_flow + weight*sum(me, mask=color == 1)
  end do
  call fbridgedelete(bridge)

  tried = events*batches
  print '(a, f8.4, a, f6.4, a)', 'cross section ', total/tried, ' +- ', sqrt(squares - total**2/tried)/tried, ' pb'
  print '(a, f5.3)', 'share of the first colour flow ', first_flow/total

contains

  function flat_event() result(p)
    real(c_double) :: p(0:3, particles), random(2), cosine, sine, phi

    call random_number(random)
    cosine = 2*random(1) - 1
    sine = sqrt(1 - cosine**2)
    phi = 2*pi*random(2)
    p(0, :) = beam
    p(1:3, 1) = [0d0, 0d0, beam]
    p(1:3, 2) = -p(1:3, 1)
    p(1:3, 3) = beta*beam*[sine*cos(phi), sine*sin(phi), cosine]
    p(1:3, 4) = -p(1:3, 3)
  end function

end program
