/* The Fortran bridge of a library built by `sigmakin link`, for C and C++.
 *
 * Every argument is a pointer and every index starts at 1. There is no status: a call that fails prints
 * the cause and ends the program with status 1. Any thread may call; calls on one bridge take turns. */
#ifndef SIGMAKIN_H
#define SIGMAKIN_H

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct sigmakin_bridge sigmakin_bridge;

/* Every later call has `events` rows. `particles` must be that of the linked process, `components` 4. */
void fbridgecreate_(sigmakin_bridge **bridge, const int *events, const int *particles, const int *components);

void fbridgedelete_(sigmakin_bridge **bridge);

void fbridgegetngoodhel_(sigmakin_bridge **bridge, int *good_helicities, int *helicities);

/* momenta         [event][particle][E, px, py, pz] in GeV, incoming particles first
 * gs              the strong coupling, sqrt(4 pi alpha_s)
 * rndhel, rndcol  uniform in [0, 1), for the choice of helicity and of colour flow
 * channel         the diagram to enhance: me is multiplied by its share of the squared diagrams
 * color_channel   the configuration that limits the colour flows; 0, or a null pointer, for the channel's
 * me, helicity, color  results; the last two are rows of the helicity and colour-flow tables
 * helicities_only if true, nothing is evaluated or written */
void fbridgesequence_(sigmakin_bridge **bridge, const double *momenta, const double *gs, const double *rndhel,
                      const double *rndcol, const int *channel, const int *color_channel, double *me,
                      int *helicity, int *color, const bool *helicities_only);

/* The same with the whole matrix element. */
void fbridgesequence_nomultichannel_(sigmakin_bridge **bridge, const double *momenta, const double *gs,
                                     const double *rndhel, const double *rndcol, const int *color_channel,
                                     double *me, int *helicity, int *color, const bool *helicities_only);

#ifdef __cplusplus
}
#endif

#endif
