/* Evaluates events, by running the steps of recorded pipelines on the caller's thread. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "library.h"

/* Kernels compute both sides of a choice, and so may divide by zero for a valid event. A caller's traps,
 * rounding mode and flags are therefore put aside while they run. */
#ifdef __x86_64__
#include <xmmintrin.h>
typedef unsigned Environment;
enum { DEFAULT_MODES = 0x1F80, FLAGS = 0x3F };
static void enter(Environment *saved) {
  *saved = _mm_getcsr();
  if ((*saved & ~FLAGS) != DEFAULT_MODES) _mm_setcsr(DEFAULT_MODES);
}
static void leave(const Environment *saved) { _mm_setcsr(*saved); }
#else
#include <fenv.h>
typedef fenv_t Environment;
static void enter(Environment *saved) {
  fegetenv(saved);
  fesetenv(FE_DFL_ENV);
}
static void leave(const Environment *saved) { fesetenv(saved); }
#endif

/* A workspace holds the scratch, the control block, and then the buffers of LAUNCH_ROWS rows. */
enum { WORK_START = SCRATCH_BYTES + CONTROL_BYTES };

typedef struct {
  const exported_parameters *parameters;
  size_t events;
  int origin; /* the caller's first index */
  const double *momenta;
  const char *columns[COLUMNS];
  char *results[RESULTS];
  char *workspace;
} Call;

/* The rows from `start` on that go through a pipeline together. */
typedef struct {
  size_t start, rows;
  uintptr_t places[PLACES];
} Launch;

_Static_assert(sizeof(exported_columns) == COLUMNS * sizeof(char *), "the columns are only pointers");
_Static_assert(sizeof(exported_results) == RESULTS * sizeof(char *), "the results are only pointers");

static _Atomic(char *) *spare_workspace(const exported_parameters *parameters) {
  static atomic_uint threads;
  static _Thread_local unsigned number;
  if (!number) number = ++threads;
  return &((exported_parameters *)parameters)->spare[number % SPARE_WORKSPACES].memory;
}

static char *room_for(const Array *array, const Launch *launch) {
  return (char *)launch->places[WORK] + array->row_offset * launch->rows;
}

static void place_inputs(const Call *call, Launch *launch) {
  launch->places[NOWHERE] = 0;
  launch->places[DATA] = (uintptr_t)data;
  launch->places[POINT] = (uintptr_t)call->parameters->tables;
  launch->places[CONTROL] = (uintptr_t)(call->workspace + SCRATCH_BYTES);
  launch->places[WORK] = (uintptr_t)(call->workspace + WORK_START);
  launch->places[MOMENTA] = (uintptr_t)(call->momenta + launch->start * 4 * EXPORTED_PARTICLES);
  for (int n = 0; n < COLUMNS; n++) {
    const Array *array = column_arrays + n;
    const char *given = call->columns[n] ? call->columns[n] + launch->start * array->row_bytes : NULL;
    if (given && array->is_index && call->origin) {
      uint32_t *shifted = (uint32_t *)room_for(array, launch);
      for (size_t row = 0; row < launch->rows; row++) shifted[row] = ((const uint32_t *)given)[row] - 1;
      given = (const char *)shifted;
    }
    launch->places[FIRST_COLUMN + n] = (uintptr_t)given;
  }
}

static int explain(const Call *call, size_t event, int code) {
  const Fault *fault = faults + code;
  bool is_shifted = call->origin && fault->status == EXPORTED_BAD_INDEX;
  return failure(fault->status, "event %zu: %s%s", event + call->origin, fault->text,
                 is_shifted ? "; in Fortran, add 1" : "");
}

/* Runs the steps that the `wanted` results depend on. Other results that those steps write stay in WORK. */
static int run(const Call *call, Launch *launch, const Pipeline *pipeline, Mask wanted) {
  for (int n = 0; n < RESULTS; n++) {
    const Array *array = result_arrays + n;
    char *result = room_for(array, launch);
    if (wanted >> n & 1) result = call->results[n] + launch->start * array->row_bytes;
    launch->places[FIRST_RESULT + n] = (uintptr_t)result;
  }
  int64_t *control = memcpy((void *)launch->places[CONTROL], data + pipeline->control, pipeline->control_bytes);
  control[FIELD_ROWS] = control[FIELD_PADDED_ROWS] = control[FIELD_SEGMENT_ROWS] = launch->rows;
  control[FIELD_STRIDE] = launch->rows;
  memcpy(control + FIELD_STRONG_SQUARED, call->parameters->tables + POINT_STRONG_SQUARED, sizeof(double));
  for (int number = 0; number < pipeline->length; number++) {
    const Step *step = pipeline->steps[number];
    if (!(step->serves & wanted) || !control[step->count]) continue;
    int64_t frame[FRAME_BUFFERS + MOST_BUFFERS];
    frame[FRAME_NEXT] = 0;
    frame[FRAME_STRETCH] = frame[FRAME_COUNT] = control[step->count];
    frame[FRAME_TABLE] = (intptr_t)(data + step->table);
    for (int n = 0; n < step->buffers; n++) {
      const Binding *own = step->bindings + n;
      frame[FRAME_BUFFERS + n] = launch->places[own->place] + own->offset + own->row_offset * launch->rows;
    }
    step->kernel(frame, call->workspace);
    int64_t fault = control[FIELD_FAULT];
    if (fault != INT64_MAX)
      return explain(call, launch->start + fault / FAULTS_PER_ROW, fault % FAULTS_PER_ROW);
  }
  return EXPORTED_OK;
}

/* Gives each wanted result to the first observable that has it, so that `me` is not computed twice. */
static int divide(const Pipeline *const *pipelines, Mask wanted, Mask *shares) {
  for (int n = 0; n < OBSERVABLES; n++) {
    shares[n] = 0;
    if (!(outputs_of[n] & wanted)) continue;
    if (pipelines[n]->refusal) return failure(EXPORTED_BAD_CALL, "%s", pipelines[n]->refusal);
    shares[n] = wanted & pipelines[n]->gives;
    wanted &= ~shares[n];
  }
  if (!wanted) return EXPORTED_OK;
  return failure(EXPORTED_BAD_CALL, "%s needs the column of random numbers that chooses it",
                 result_arrays[__builtin_ctzll(wanted)].name);
}

/* A vector holds events of one family, so one point in each of many subprocesses leaves most lanes empty. */
static bool has_few(const Call *call, size_t few) {
  if (call->events <= few || call->events > few * FAMILIES) return call->events <= few;
  const int *numbers = (const int *)call->columns[SUBPROCESS_COLUMN];
  bool is_seen[FAMILIES] = {false};
  size_t families = 0;
  for (size_t row = 0; row < call->events; row++) {
    unsigned number = (unsigned)numbers[row] - call->origin;
    if (number >= EXPORTED_SUBPROCESSES) continue; /* the validation kernel reports it */
    families += !is_seen[subprocesses[number].family];
    is_seen[subprocesses[number].family] = true;
  }
  return call->events <= few * families;
}

static int evaluate(Call *call) {
  Mask given = 0, wanted = 0, shares[OBSERVABLES];
  for (int n = 0; n < COLUMNS; n++) given |= (Mask)(call->columns[n] != NULL) << n;
  for (int n = 0; n < RESULTS; n++) wanted |= (Mask)(call->results[n] != NULL) << n;
  if (!call->parameters) return failure(EXPORTED_BAD_CALL, "the parameters are not open");
  if (!call->events) return EXPORTED_OK;
  if (!call->momenta) return failure(EXPORTED_BAD_CALL, "the momenta are null");
  if (!wanted) return failure(EXPORTED_BAD_CALL, "no result is asked for");
  if (EXPORTED_SUBPROCESSES > 1 && !call->columns[SUBPROCESS_COLUMN])
    return failure(EXPORTED_BAD_CALL, "the column subprocess is required, since there are %d subprocesses",
                   EXPORTED_SUBPROCESSES);
  const InstructionSet *kernels = call->parameters->kernels;
  const Pipeline *const *pipelines = has_few(call, kernels->few) ? kernels->single : kernels->batch;
  pipelines += (given >> PLAIN_COLUMNS) * OBSERVABLES;
  int status = divide(pipelines, wanted, shares);
  if (status) return status;

  _Atomic(char *) *spare = spare_workspace(call->parameters);
  call->workspace = atomic_exchange(spare, NULL);
  if (!call->workspace) call->workspace = allocate(WORK_START + (size_t)LAUNCH_ROWS * ROW_BYTES);
  if (!call->workspace) return failure(EXPORTED_NO_MEMORY, "no memory for a workspace");
  Launch launch;
  for (launch.start = 0; !status && launch.start < call->events; launch.start += LAUNCH_ROWS) {
    launch.rows = call->events - launch.start < LAUNCH_ROWS ? call->events - launch.start : LAUNCH_ROWS;
    place_inputs(call, &launch);
    for (int n = 0; !status && n < OBSERVABLES; n++)
      if (shares[n]) status = run(call, &launch, pipelines[n], shares[n]);
  }
  free(atomic_exchange(spare, call->workspace));
  return status;
}

/* Leaves no number in a refused call's results that could pass for a real one, and looks for NaN in others. */
static int finish(const Call *call, int status) {
  size_t abnormal = call->events;
  for (int n = 0; n < RESULTS; n++) {
    if (!call->results[n]) continue;
    const Array *array = result_arrays + n;
    if (array->is_index) {
      int *indices = (int *)call->results[n];
      for (size_t row = 0; row < call->events; row++)
        indices[row] = (status ? -1 : indices[row]) + call->origin;
      continue;
    }
    double *numbers = (double *)call->results[n];
    size_t width = array->row_bytes / sizeof *numbers;
    for (size_t place = 0; status && place < call->events * width; place++) numbers[place] = NAN;
    for (size_t place = 0; !status && place < abnormal * width; place++)
      if (isnan(numbers[place])) abnormal = place / width;
  }
  if (abnormal == call->events) return status;
  return failure(EXPORTED_NO_RESULT, "event %zu is valid but has no finite result, as on a propagator's pole",
                 abnormal + call->origin);
}

static int sequence(const exported_parameters *parameters, int events, const double *momenta,
                    const exported_columns *columns, const exported_results *results, int origin) {
  if (events < 0) return failure(EXPORTED_BAD_CALL, "the number of events is %d", events);
  if (!results) return failure(EXPORTED_BAD_CALL, "the results are null");
  Call call = {.parameters = parameters, .events = events, .origin = origin, .momenta = momenta};
  if (columns) memcpy(call.columns, columns, sizeof *columns);
  memcpy(call.results, results, sizeof *results);
  Environment saved;
  enter(&saved);
  int status = finish(&call, evaluate(&call));
  leave(&saved);
  return status;
}

int exported_sequence(const exported_parameters *parameters, int events, const double *momenta,
                      const exported_columns *columns, const exported_results *results) {
  return sequence(parameters, events, momenta, columns, results, 0);
}

int exported_sequence_from_1(const exported_parameters *parameters, int events, const double *momenta,
                             const exported_columns *columns, const exported_results *results) {
  return sequence(parameters, events, momenta, columns, results, 1);
}

int exported_point(const exported_parameters *parameters, const double *momenta, int subprocess, double alpha_s,
                   double *squared) {
  exported_columns columns = {.subprocess = &subprocess, .alpha_s = &alpha_s};
  exported_results results = {.me = squared};
  return sequence(parameters, 1, momenta, &columns, &results, 0);
}
