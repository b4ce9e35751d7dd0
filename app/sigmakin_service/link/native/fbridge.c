/* MadEvent's Fortran bridge. fbridge.py gives these bytes their meaning. */
#include <stdbool.h>
#include <stdlib.h>

#include "channel.h"

#ifndef WITHOUT_IGRAPH
#pragma GCC visibility push(default)
#include "sigmakin.h" /* so that the compiler compares it with the definitions */
#pragma GCC visibility pop
#endif

typedef struct sigmakin_bridge {
  Channel *channel;
  size_t events, particles;
  int good_helicities, helicities;
} sigmakin_bridge;

/* A plain exit, since it flushes Fortran's open units. */
void stop_program(void) { exit(EXIT_FAILURE); }

static Channel *begin(sigmakin_bridge *bridge) {
  channel_begin(bridge ? bridge->channel : NULL);
  return bridge->channel;
}

EXPORT
void fbridgecreate_(sigmakin_bridge **bridge, const int *events, const int *particles, const int *components) {
  int shape[] = {*events, *particles, *components};
  Channel *channel = channel_open(shape, sizeof shape);
  int counts[2];
  channel_take(channel, counts, sizeof counts);
  channel_end(channel);
  *bridge = malloc(sizeof **bridge);
  if (*bridge) **bridge = (sigmakin_bridge){channel, *events, *particles, counts[0], counts[1]};
}

EXPORT
void fbridgedelete_(sigmakin_bridge **bridge) {
  if (*bridge) channel_close((*bridge)->channel);
  free(*bridge);
  *bridge = NULL;
}

EXPORT
void fbridgegetngoodhel_(sigmakin_bridge **bridge, int *good_helicities, int *helicities) {
  Channel *channel = begin(*bridge);
  *good_helicities = (*bridge)->good_helicities;
  *helicities = (*bridge)->helicities;
  channel_end(channel);
}

static void sequence(sigmakin_bridge **bridge, const double *momenta, const double *gs, const double *rndhel,
                     const double *rndcol, const int *channel_ids, const int *color_channel, double *me,
                     int *helicity, int *color, const bool *helicities_only) {
  /* The compiler has filtered the helicities. Fortran compilers differ on true, but not on false. */
  if (*(const char *)helicities_only) return;
  Channel *channel = begin(*bridge);
  size_t reals = (*bridge)->events * sizeof(double), indices = (*bridge)->events * sizeof(int);
  int present[] = {channel_ids != NULL, color_channel != NULL};
  channel_put(channel, present, sizeof present);
  channel_put(channel, momenta, 4 * (*bridge)->particles * reals);
  channel_put(channel, gs, reals);
  channel_put(channel, rndhel, reals);
  channel_put(channel, rndcol, reals);
  if (channel_ids) channel_put(channel, channel_ids, indices);
  if (color_channel) channel_put(channel, color_channel, indices);
  channel_exchange(channel);
  channel_take(channel, me, reals);
  channel_take(channel, helicity, indices);
  channel_take(channel, color, indices);
  channel_end(channel);
}

#ifdef WITHOUT_IGRAPH /* CUDACPP before 1.01.02, where the channel alone limits the colour flows */

EXPORT
void fbridgesequence_(sigmakin_bridge **bridge, const double *momenta, const double *gs, const double *rndhel,
                      const double *rndcol, const int *channel_ids, double *me, int *helicity, int *color,
                      const bool *helicities_only) {
  sequence(bridge, momenta, gs, rndhel, rndcol, channel_ids, NULL, me, helicity, color, helicities_only);
}

EXPORT
void fbridgesequence_nomultichannel_(sigmakin_bridge **bridge, const double *momenta, const double *gs,
                                     const double *rndhel, const double *rndcol, double *me, int *helicity,
                                     int *color, const bool *helicities_only) {
  sequence(bridge, momenta, gs, rndhel, rndcol, NULL, NULL, me, helicity, color, helicities_only);
}

#else

EXPORT
void fbridgesequence_(sigmakin_bridge **bridge, const double *momenta, const double *gs, const double *rndhel,
                      const double *rndcol, const int *channel_ids, const int *color_channel, double *me,
                      int *helicity, int *color, const bool *helicities_only) {
  sequence(bridge, momenta, gs, rndhel, rndcol, channel_ids, color_channel, me, helicity, color, helicities_only);
}

EXPORT
void fbridgesequence_nomultichannel_(sigmakin_bridge **bridge, const double *momenta, const double *gs,
                                     const double *rndhel, const double *rndcol, const int *color_channel,
                                     double *me, int *helicity, int *color, const bool *helicities_only) {
  sequence(bridge, momenta, gs, rndhel, rndcol, NULL, color_channel, me, helicity, color, helicities_only);
}

#endif
