/* What the parts of an exported library share. export/tables.py writes the data that is declared here.
 *
 * "interface.h" is the public header with the prefix `exported`, and "process.h" gives the public functions
 * their real names and defines the sizes. Nothing else is visible outside the library, so that a program can
 * hold several. */
#ifndef LIBRARY_H
#define LIBRARY_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "process.h"

#pragma GCC visibility push(default)
#include "interface.h"
/* For the Fortran module. */
int exported_sequence_from_1(const exported_parameters *parameters, int events, const double *momenta,
                             const exported_columns *columns, const exported_results *results);
#pragma GCC visibility pop

/* The memory that a kernel's buffer can lie in. Each column and each result has a place of its own. */
enum { NOWHERE, DATA, POINT, CONTROL, WORK, MOMENTA, FIRST_COLUMN };
enum { FIRST_RESULT = FIRST_COLUMN + COLUMNS, PLACES = FIRST_RESULT + RESULTS };

/* The buffer starts `offset` + `row_offset` x (the rows of the launch) bytes into its place. */
typedef struct {
  int place;
  size_t offset, row_offset;
} Binding;

typedef void Kernel(int64_t *frame, void *scratch);
typedef uint64_t Mask; /* a bit for each column, or for each result */

typedef struct {
  Kernel *kernel;
  size_t table; /* of tasks, in DATA */
  int count;    /* the field of the control block that holds the number of indices */
  Mask serves;  /* the results that depend on the step */
  int buffers;
  const Binding *bindings;
} Step;

/* The steps that give one observable's outputs, for one set of columns. */
typedef struct {
  const char *refusal; /* if they do not go together */
  Mask gives;
  size_t control, control_bytes; /* the blank control block, in DATA */
  int length;
  const Step *const *steps;
} Pipeline;

/* The kernels of one instruction set. Those of `single` are faster for up to `few` events of a family. */
typedef struct {
  const char *name;
  int simd_bits;
  bool (*runs_here)(void);
  int few;
  const Pipeline *const *single, *const *batch; /* by the set of columns, and then by the observable */
} InstructionSet;

/* A column or a result. A launch has room for it in WORK, from `row_offset` on. */
typedef struct {
  const char *name;
  bool is_index;
  size_t row_bytes, row_offset;
} Array;

typedef struct {
  int status;
  const char *text;
} Fault;

typedef struct {
  int32_t pdg_ids[EXPORTED_PARTICLES], colors[EXPORTED_PARTICLES];
  int family;
  int helicities, color_flows;             /* the rows of the tables */
  size_t helicity_table, color_flow_table; /* in DATA */
} Subprocess;

typedef struct {
  const char *name;
  int32_t powers[EXPORTED_ORDERS];
} Coupling;

extern const unsigned char data[];
extern const InstructionSet instruction_sets[INSTRUCTION_SETS]; /* the oldest first */
extern const Array column_arrays[COLUMNS], result_arrays[RESULTS];
extern const Mask outputs_of[OBSERVABLES]; /* the last observable gives all that the others have not */
extern const Coupling couplings[]; /* the last has no name */
extern const Fault faults[FAULTS];
extern const Subprocess subprocesses[EXPORTED_SUBPROCESSES];

enum { CACHE_LINE = 64, SPARE_WORKSPACES = 256 };

struct exported_parameters {
  const InstructionSet *kernels;
  /* Workspaces that no call is using. Each thread has a place of its own, as far as they go. */
  struct {
    _Alignas(CACHE_LINE) _Atomic(char *) memory;
  } spare[SPARE_WORKSPACES];
  double tables[POINT_NUMBERS]; /* the place POINT */
};

/* Sets the thread's message, and returns the status. */
__attribute__((format(printf, 2, 3))) int failure(int status, const char *format, ...);

/* Memory that starts on a cache line, or a null pointer. */
void *allocate(size_t bytes);

#endif
