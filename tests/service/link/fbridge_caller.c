/* Calls the bridge as MadEvent does, with arrays from standard input, and saves the results to argv[1].
 * The whole matrix elements come first, then those with channels. Each is computed by two threads at once. */
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#ifdef WITHOUT_IGRAPH
#include <stdbool.h>
typedef void sigmakin_bridge;
typedef void *Any;
void fbridgecreate_(Any, const void *, const void *, const void *), fbridgedelete_(Any);
void fbridgegetngoodhel_(Any, Any, Any);
void fbridgesequence_(Any, Any, Any, Any, Any, Any, Any, Any, Any, const void *);
void fbridgesequence_nomultichannel_(Any, Any, Any, Any, Any, Any, Any, Any, const void *);
#define IGRAPH(array)
#else
#include "sigmakin.h"
#define IGRAPH(array) array,
#endif

enum { EVENTS = 257, PARTICLES = 4, THREADS = 2 };

static struct {
  double momenta[EVENTS][PARTICLES][4], gs[EVENTS], rndhel[EVENTS], rndcol[EVENTS];
  int channel[EVENTS], color_channel[EVENTS];
} in;

typedef struct {
  double me[EVENTS];
  int helicity[EVENTS], color[EVENTS];
} Results;

static sigmakin_bridge *bridge;

static void *evaluate(void *results) {
  Results *whole = results, *enhanced = whole + 1;
  const bool no = false;
  fbridgesequence_nomultichannel_(&bridge, in.momenta[0][0], in.gs, in.rndhel, in.rndcol, IGRAPH(in.color_channel)
                                  whole->me, whole->helicity, whole->color, &no);
  fbridgesequence_(&bridge, in.momenta[0][0], in.gs, in.rndhel, in.rndcol, in.channel, IGRAPH(in.color_channel)
                   enhanced->me, enhanced->helicity, enhanced->color, &no);
  return NULL;
}

int main(int count, char **arguments) {
  const int events = EVENTS, particles = PARTICLES, components = 4;
  const bool yes = true;
  if (count != 2 || fread(&in, sizeof in, 1, stdin) != 1) return 3;
  fbridgecreate_(&bridge, &events, &particles, &components);
  fbridgesequence_nomultichannel_(&bridge, NULL, NULL, NULL, NULL, IGRAPH(NULL) NULL, NULL, NULL, &yes);
  int good, total;
  fbridgegetngoodhel_(&bridge, &good, &total);
  printf("helicities %d of %d\n", good, total);

  static Results results[THREADS][2];
  pthread_t threads[THREADS];
  for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, evaluate, results[i]);
  for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
  fbridgedelete_(&bridge);
  if (memcmp(results[0], results[1], sizeof results[0])) return 4;
  FILE *saved = fopen(arguments[1], "wb");
  return fwrite(results[0], sizeof results[0], 1, saved) != 1 || fclose(saved);
}
