/* Reads a parameter file, whose format export/parameter_file.py describes, and chooses the kernels. */
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "library.h"

enum { MESSAGE_BYTES = 500, NUMBER_DIGITS = 16, CHECKSUM_DIGITS = 8 };
enum { MOST_CHARACTERS = VALUES * NUMBER_DIGITS + (16 << 20) }; /* the rest is the list of parameters */

static _Thread_local char message[MESSAGE_BYTES];

const char *exported_message(void) { return message; }

int failure(int status, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  return status;
}

void *allocate(size_t bytes) {
  void *memory;
  return posix_memalign(&memory, CACHE_LINE, bytes) ? NULL : memory;
}

static int choose_kernels(const InstructionSet **chosen) {
  const char *limit = getenv("SIGMAKIN_SIMD_BITS");
  int most_bits = limit && *limit ? 0 : 512;
  for (int bits = 64; !most_bits && bits <= 512; bits *= 2) {
    char text[12];
    snprintf(text, sizeof text, "%d", bits);
    if (!strcmp(limit, text)) most_bits = bits;
  }
  if (!most_bits)
    return failure(EXPORTED_BAD_CALL, "SIGMAKIN_SIMD_BITS is '%s'; choose 64, 128, 256 or 512", limit);
  *chosen = instruction_sets;
  for (const InstructionSet *each = *chosen + 1; each < instruction_sets + INSTRUCTION_SETS; each++)
    if (each->simd_bits <= most_bits && each->runs_here()) *chosen = each;
  return EXPORTED_OK;
}

/* The file's characters without white space, so that line ends make no difference. */
static int read_characters(const char *path, char *text, size_t *length) {
  FILE *file = fopen(path, "rb");
  if (!file) return failure(EXPORTED_BAD_FILE, "cannot read %s: %s", path, strerror(errno));
  *length = 0;
  int letter;
  for (size_t seen = 0; seen < 2 * (size_t)MOST_CHARACTERS && (letter = getc(file)) != EOF; seen++)
    if (*length < MOST_CHARACTERS && !memchr(" \t\r\n", letter, 4)) text[(*length)++] = (char)letter;
  text[*length] = '\0';
  int cause = ferror(file) ? errno : 0;
  fclose(file);
  return cause ? failure(EXPORTED_BAD_FILE, "cannot read %s: %s", path, strerror(cause)) : EXPORTED_OK;
}

/* Moves past `word` if the text starts with it. */
static bool skip(const char **text, const char *word) {
  if (strncmp(*text, word, strlen(word))) return false;
  *text += strlen(word);
  return true;
}

/* Numbers are written as their bits, which no locale and no rounding can change. */
static uint64_t hexadecimal(const char *text, int digits) {
  uint64_t number = 0;
  for (int n = 0; n < digits; n++) number = number << 4 | ((text[n] & 15) + (text[n] > '9' ? 9 : 0));
  return number;
}

static uint32_t checksum(const char *text, size_t length) { /* CRC-32, as zlib computes it */
  uint32_t sum = ~0u;
  for (size_t n = 0; n < length; n++) {
    sum ^= (unsigned char)text[n];
    for (int bit = 0; bit < 8; bit++) sum = sum >> 1 ^ (sum & 1 ? 0xEDB88320u : 0);
  }
  return ~sum;
}

static int fill_tables(const char *path, const char *text, size_t length, double *tables) {
  const char *rest = text;
  skip(&rest, "\xEF\xBB\xBF"); /* the byte order mark of some editors */
  const char *start = rest;
  if (!skip(&rest, "sigmakin-parameters"))
    return failure(EXPORTED_BAD_FILE, "%s is not a parameter file; write one with "
                   "`sigmakin export --parameters-for LIBRARY --param-card CARD -o FILE`", path);
  if (!skip(&rest, FILE_FORMAT "library"))
    return failure(EXPORTED_BAD_FILE, "%s is not of format " FILE_FORMAT ", which this library reads", path);
  const char *sum = text + length - CHECKSUM_DIGITS;
  if (checksum(start, sum - start) != hexadecimal(sum, CHECKSUM_DIGITS))
    return failure(EXPORTED_BAD_FILE, "%s has been edited or cut short; to change a parameter, use "
                   "`sigmakin export --parameters-for LIBRARY --set NAME=VALUE -o FILE`", path);
  const size_t tail = VALUES * (size_t)NUMBER_DIGITS + strlen("checksum");
  if (!skip(&rest, LIBRARY_ID) || sum - rest < (ptrdiff_t)tail)
    return failure(EXPORTED_BAD_FILE, "%s was written for another library; write one for this library with "
                   "`sigmakin export --parameters-for LIBRARY -o FILE`", path);
  const int32_t *sources = (const int32_t *)(data + POINT_SOURCES);
  for (size_t n = 0; n < POINT_NUMBERS; n++) {
    uint64_t bits = sources[n] < 0 ? 0 : hexadecimal(sum - tail + sources[n] * NUMBER_DIGITS, NUMBER_DIGITS);
    memcpy(tables + n, &bits, sizeof bits);
  }
  return EXPORTED_OK;
}

int exported_open_as(const char *interface_id, const char *path, exported_parameters **parameters) {
  if (parameters) *parameters = NULL;
  if (!interface_id || !path || !parameters) return failure(EXPORTED_BAD_CALL, "an argument is null");
  if (strcmp(interface_id, EXPORTED_INTERFACE))
    return failure(EXPORTED_BAD_CALL, "the program was compiled with the header or the module of another "
                   "library; compile it again");
  exported_parameters *opened = allocate(sizeof *opened);
  char *text = malloc(MOST_CHARACTERS + 1);
  size_t length = 0;
  int status = opened && text ? EXPORTED_OK : failure(EXPORTED_NO_MEMORY, "no memory for the parameters");
  if (!status) status = choose_kernels(&opened->kernels);
  if (!status) status = read_characters(path, text, &length);
  if (!status) status = fill_tables(path, text, length, opened->tables);
  free(text);
  if (status) {
    free(opened);
    return status;
  }
  for (int n = 0; n < SPARE_WORKSPACES; n++) atomic_init(&opened->spare[n].memory, NULL);
  *parameters = opened;
  return EXPORTED_OK;
}

void exported_close(exported_parameters *parameters) {
  for (int n = 0; parameters && n < SPARE_WORKSPACES; n++) free(parameters->spare[n].memory);
  free(parameters);
}

const char *exported_instruction_set(const exported_parameters *parameters) {
  return parameters ? parameters->kernels->name : "";
}
