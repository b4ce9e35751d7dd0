! The Fortran bridge of a library built by `sigmakin link`. sigmakin.h explains the arguments.
! Momenta are momenta(0:3, particles, events), and every index starts at 1.
module sigmakin
  use, intrinsic :: iso_c_binding, only: c_bool, c_double, c_int, c_ptr
  implicit none

  interface
    subroutine fbridgecreate(bridge, events, particles, components) bind(c, name="fbridgecreate_")
      import
      type(c_ptr), intent(out) :: bridge
      integer(c_int), intent(in) :: events, particles, components
    end subroutine

    subroutine fbridgedelete(bridge) bind(c, name="fbridgedelete_")
      import
      type(c_ptr), intent(inout) :: bridge
    end subroutine

    subroutine fbridgegetngoodhel(bridge, good_helicities, helicities) bind(c, name="fbridgegetngoodhel_")
      import
      type(c_ptr), intent(in) :: bridge
      integer(c_int), intent(out) :: good_helicities, helicities
    end subroutine

    subroutine fbridgesequence(bridge, momenta, gs, rndhel, rndcol, channel, color_channel, &
                               me, helicity, color, helicities_only) bind(c, name="fbridgesequence_")
      import
      type(c_ptr), intent(in) :: bridge
      real(c_double), intent(in) :: momenta(*), gs(*), rndhel(*), rndcol(*)
      integer(c_int), intent(in) :: channel(*), color_channel(*)
      real(c_double), intent(inout) :: me(*)
      integer(c_int), intent(inout) :: helicity(*), color(*)
      logical(c_bool), intent(in) :: helicities_only
    end subroutine

    subroutine fbridgesequence_nomultichannel(bridge, momenta, gs, rndhel, rndcol, color_channel, &
                                              me, helicity, color, helicities_only) &
        bind(c, name="fbridgesequence_nomultichannel_")
      import
      type(c_ptr), intent(in) :: bridge
      real(c_double), intent(in) :: momenta(*), gs(*), rndhel(*), rndcol(*)
      integer(c_int), intent(in) :: color_channel(*)
      real(c_double), intent(inout) :: me(*)
      integer(c_int), intent(inout) :: helicity(*), color(*)
      logical(c_bool), intent(in) :: helicities_only
    end subroutine
  end interface
end module
