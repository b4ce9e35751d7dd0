/* MadGraph7's UMAMI interface, version 1.3. umami.py gives these bytes their meaning. */
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "channel.h"

/* The values are those of the interface. linked_counts is indexed by the metadata keys before MASSES. */
enum {
  SUCCESS, ERROR, NOT_IMPLEMENTED, UNSUPPORTED_INPUT, UNSUPPORTED_OUTPUT, UNINITIALIZED_META, UNSUPPORTED_META,
  MISSING_INPUT
};
enum { DEVICE, PARTICLE_COUNT, DIAGRAM_COUNT, HELICITY_COUNT, COLOR_COUNT, MASSES };
enum {
  MOMENTA, ALPHA_S, FLAVOR, RANDOM_COLOR, RANDOM_HELICITY, RANDOM_DIAGRAM, HELICITY, DIAGRAM, CHANNEL, INPUT_KEYS
};
enum { MATRIX_ELEMENT, DIAGRAM_AMP2, COLOR_INDEX, HELICITY_INDEX, DIAGRAM_INDEX, OUTPUT_KEYS };

/* The first item of each request. */
static const int64_t evaluate = 0, set_parameter = 1, get_parameter = 2;

static const bool all_keys[INPUT_KEYS] = {true, true, true, true, true, true, true, true, true};
static const bool required_inputs[INPUT_KEYS] = {[MOMENTA] = true};

static pthread_mutex_t masses_lock = PTHREAD_MUTEX_INITIALIZER;
static double *masses; /* of the handle that was made, or given a parameter, last */

/* madspace hangs on an error status, and its exit handlers wait for the very thread that failed. */
void stop_program(void) {
  fflush(stdout);
  _exit(EXIT_FAILURE);
}

static size_t masses_bytes(void) { return linked_counts[PARTICLE_COUNT] * sizeof *masses; }

static void take_masses(Channel *handle) {
  pthread_mutex_lock(&masses_lock);
  if (!masses) masses = malloc(masses_bytes());
  channel_take(handle, masses, masses_bytes());
  pthread_mutex_unlock(&masses_lock);
}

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
  take_masses(*handle);
  channel_end(*handle);
  return SUCCESS;
}

/* `value` is sent, and then replaced by the parameter's value. */
static int exchange_parameter(Channel *handle, int64_t operation, const char *name, double *value) {
  if (!handle || !name) return ERROR;
  int64_t length = strlen(name);
  int status;
  channel_begin(handle);
  channel_put(handle, &operation, sizeof operation);
  channel_put(handle, value, sizeof *value);
  channel_put(handle, &length, sizeof length);
  channel_put(handle, name, length);
  channel_exchange(handle);
  channel_take(handle, &status, sizeof status);
  channel_take(handle, value, sizeof *value);
  if (operation == set_parameter && status == SUCCESS) take_masses(handle);
  channel_end(handle);
  return status;
}

/* Every parameter of a card is real, and for those the interface ignores the imaginary part. */
EXPORT int umami_set_parameter(Channel *handle, const char *name, double real, double imaginary) {
  (void)imaginary;
  return exchange_parameter(handle, set_parameter, name, &real);
}

EXPORT int umami_get_parameter(Channel *handle, const char *name, double *real, double *imaginary) {
  double value = 0;
  int status = real ? exchange_parameter(handle, get_parameter, name, &value) : ERROR;
  if (status != SUCCESS) return status;
  *real = value;
  if (imaginary) *imaginary = 0;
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
  if (key == MOMENTA) return (Shape){4 * linked_counts[PARTICLE_COUNT], sizeof(double)};
  return (Shape){1, key == FLAVOR || key >= HELICITY ? sizeof(int) : sizeof(double)};
}

static Shape output_shape(int key) {
  if (key == DIAGRAM_AMP2) return (Shape){linked_counts[DIAGRAM_COUNT], sizeof(double)};
  return (Shape){1, key == MATRIX_ELEMENT ? sizeof(double) : sizeof(int)};
}

/* A status does not say which key it is about, so that is printed. */
static bool are_supported(const char *kind, const int *keys, size_t count, int supported) {
  for (size_t i = 0; i < count; i++)
    if (keys[i] < 0 || keys[i] >= supported) {
      fprintf(stderr, "sigmakin: UMAMI %s %d is not supported; the %ss are 0 to %d\n", kind, keys[i], kind,
              supported - 1);
      return false;
    }
  return true;
}

static bool has_momenta(const int *keys, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (keys[i] == MOMENTA) return true;
  return false;
}

EXPORT int umami_matrix_element(Channel *handle, size_t count, size_t stride, size_t offset, size_t input_count,
                                const int *input_keys, const char *const *inputs, size_t output_count,
                                const int *output_keys, char *const *outputs) {
  if (!are_supported("input", input_keys, input_count, INPUT_KEYS)) return UNSUPPORTED_INPUT;
  if (!are_supported("output", output_keys, output_count, OUTPUT_KEYS)) return UNSUPPORTED_OUTPUT;
  if (!has_momenta(input_keys, input_count)) return MISSING_INPUT;
  int64_t sizes[] = {count, input_count, output_count};
  channel_begin(handle);
  channel_put(handle, &evaluate, sizeof evaluate);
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
