/* Uses two libraries at once, each from several threads. Reads events, and prints their matrix elements. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "libttg.h"
#include "libzj.h"

enum { EVENTS = 8, THREADS = 6, ROUNDS = 200 };
typedef struct {
  double tops[EVENTS], bosons[EVENTS];
} Results;

static double top_events[EVENTS][TTG_PARTICLES][4], boson_events[EVENTS][ZJ_PARTICLES][4];
static ttg_parameters *tops;
static zj_parameters *bosons;
static Results first;

static int evaluate(Results *out) {
  int status = 0;
  for (int n = 0; n < EVENTS; n++) {
    status |= ttg_point(tops, top_events[n][0], 0, 0.1, out->tops + n);
    status |= zj_point(bosons, boson_events[n][0], n % ZJ_SUBPROCESSES, 0.1, out->bosons + n);
  }
  return status;
}

static void *repeat(void *has_bad_calls) {
  for (int round = 0; round < ROUNDS; round++) {
    Results own;
    if (has_bad_calls && ttg_point(tops, top_events[0][0], 0, -1, own.tops) != TTG_BAD_VALUE) exit(3);
    if (evaluate(&own) || memcmp(&own, &first, sizeof own)) exit(4);
  }
  if (!has_bad_calls != !*ttg_message() || *zj_message()) exit(5); /* each has its own message */
  return NULL;
}

int main(void) {
  if (!fread(top_events, sizeof top_events, 1, stdin) || !fread(boson_events, sizeof boson_events, 1, stdin))
    return 1;
  if (ttg_open("libttg.parameters", &tops) || zj_open("libzj.parameters", &bosons) || evaluate(&first)) return 2;
  pthread_t threads[THREADS];
  for (int n = 0; n < THREADS; n++) pthread_create(threads + n, NULL, repeat, n % 2 ? &first : NULL);
  for (int n = 0; n < THREADS; n++) pthread_join(threads[n], NULL);
  for (int n = 0; n < EVENTS; n++) printf("%.17g %.17g\n", first.tops[n], first.bosons[n]);
  ttg_close(tops);
  zj_close(bosons);
  return 0;
}
