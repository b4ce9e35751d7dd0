/* MadGraph7's UMAMI interface, version 1. umami.py gives these bytes their meaning. */
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "channel.h"

/* The values are those of the interface. linked_counts is indexed by the metadata keys before MASSES. */
enum { SUCCESS = 0, UNINITIALIZED_META = 5, UNSUPPORTED_META = 6 };
enum { DEVICE, PARTICLE_COUNT, DIAGRAM_COUNT, HELICITY_COUNT, COLOR_COUNT, MASSES };
enum { MOMENTA, ALPHA_S, FLAVOR, RANDOM_COLOR, RANDOM_HELICITY, RANDOM_DIAGRAM, INPUT_KEYS };
enum { MATRIX_ELEMENT, DIAGRAM_AMP2, COLOR_INDEX, HELICITY_INDEX, DIAGRAM_INDEX, OUTPUT_KEYS };

static const bool all_keys[INPUT_KEYS] = {true, true, true, true, true, true};
static const bool required_inputs[INPUT_KEYS] = {[MOMENTA] = true};

static pthread_mutex_t masses_lock = PTHREAD_MUTEX_INITIALIZER;
static double *masses; /* from the latest param card */

/* madspace hangs on an error status, and its exit handlers wait for the very thread that failed. */
void stop_program(void) {
  fflush(stdout);
  _exit(EXIT_FAILURE);
}

static size_t masses_bytes(void) { return linked_counts[PARTICLE_COUNT] * sizeof *masses; }

EXPORT int umami_get_meta(int key, void *result) {
  if (key < DEVICE || key > MASSES) return UNSUPPORTED_META;
  if (key != MASSES) {
    *(int *)result = linked_counts[key];
    return SUCCESS;
  }
  pthread_mutex_lock(&masses_lock);
  int status = masses ? SUCCESS : UNINITIALIZED_META;
  if (masses) memcpy(result, masses, masses_bytes());
  pthread_mutex_unlock(&masses_lock);
  return status;
}

EXPORT int umami_supported_inputs(const bool **supported, int *count) {
  *supported = all_keys;
  *count = INPUT_KEYS;
  return SUCCESS;
}

EXPORT int umami_required_inputs(const bool **required, int *count) {
  *required = required_inputs;
  *count = INPUT_KEYS;
  return SUCCESS;
}

EXPORT int umami_supported_outputs(const bool **supported, int *count) {
  *supported = all_keys;
  *count = OUTPUT_KEYS;
  return SUCCESS;
}

EXPORT int umami_initialize(Channel **handle, const char *param_card) {
  /* The companion may have been started in another working folder. */
  char *absolute = param_card ? realpath(param_card, NULL) : NULL;
  const char *path = absolute ? absolute : param_card;
  *handle = channel_open(path, path ? strlen(path) : 0);
  free(absolute);
  pthread_mutex_lock(&masses_lock);
  if (!masses) masses = malloc(masses_bytes());
  channel_take(*handle, masses, masses_bytes());
  pthread_mutex_unlock(&masses_lock);
  channel_end(*handle);
  return SUCCESS;
}

EXPORT int umami_free(Channel *handle) {
  channel_close(handle);
  return SUCCESS;
}

/* An array is `rows` runs of events, `stride` events apart. */
typedef struct {
  size_t rows, item_bytes;
} Shape;

static Shape input_shape(int key) {
  if (key < MOMENTA || key >= INPUT_KEYS) return (Shape){0, 0}; /* the companion refuses it by number */
  if (key == MOMENTA) return (Shape){4 * linked_counts[PARTICLE_COUNT], sizeof(double)};
  return (Shape){1, key == FLAVOR ? sizeof(int) : sizeof(double)};
}

static Shape output_shape(int key) {
  if (key == DIAGRAM_AMP2) return (Shape){linked_counts[DIAGRAM_COUNT], sizeof(double)};
  return (Shape){1, key == MATRIX_ELEMENT ? sizeof(double) : sizeof(int)};
}

EXPORT int umami_matrix_element(Channel *handle, size_t count, size_t stride, size_t offset, size_t input_count,
                                const int *input_keys, const char *const *inputs, size_t output_count,
                                const int *output_keys, char *const *outputs) {
  int64_t sizes[] = {count, input_count, output_count};
  channel_begin(handle);
  channel_put(handle, sizes, sizeof sizes);
  channel_put(handle, input_keys, input_count * sizeof *input_keys);
  channel_put(handle, output_keys, output_count * sizeof *output_keys);
  for (size_t i = 0; i < input_count; i++) {
    Shape shape = input_shape(input_keys[i]);
    for (size_t row = 0; row < shape.rows; row++)
      channel_put(handle, inputs[i] + (row * stride + offset) * shape.item_bytes, count * shape.item_bytes);
  }
  channel_exchange(handle);
  for (size_t i = 0; i < output_count; i++) {
    Shape shape = output_shape(output_keys[i]);
    for (size_t row = 0; row < shape.rows; row++)
      channel_take(handle, outputs[i] + (row * stride + offset) * shape.item_bytes, count * shape.item_bytes);
  }
  channel_end(handle);
  return SUCCESS;
}
