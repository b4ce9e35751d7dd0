/* Looks up subprocesses and their tables. */
#include <string.h>

#include "library.h"

static int check(int subprocess, bool has_arguments) {
  if (!has_arguments) return failure(EXPORTED_BAD_CALL, "an argument is null, or the parameters are not open");
  if (subprocess < 0 || subprocess >= EXPORTED_SUBPROCESSES)
    return failure(EXPORTED_NO_SUBPROCESS, "there is no such subprocess; the library has %d",
                   EXPORTED_SUBPROCESSES);
  return EXPORTED_OK;
}

/* Whether the codes are the subprocess's, but for the order of the outgoing ones. Equal codes keep theirs. */
static bool arrange(const Subprocess *subprocess, const int *pdg_ids, int *order) {
  bool taken[EXPORTED_PARTICLES] = {false};
  for (int leg = 0; leg < EXPORTED_PARTICLES; leg++) {
    int place = leg < EXPORTED_INCOMING ? leg : EXPORTED_INCOMING;
    int stop = leg < EXPORTED_INCOMING ? leg + 1 : EXPORTED_PARTICLES;
    while (place < stop && (taken[place] || pdg_ids[place] != subprocess->pdg_ids[leg])) place++;
    if (place == stop) return false;
    taken[order[leg] = place] = true;
  }
  return true;
}

/* Returns how many subprocesses match, and sets `found` to one of them. */
static int search(const int *pdg_ids, bool in_any_order, int *found) {
  int matches = 0, order[EXPORTED_PARTICLES];
  for (int n = 0; n < EXPORTED_SUBPROCESSES; n++) {
    const Subprocess *each = subprocesses + n;
    if (in_any_order ? arrange(each, pdg_ids, order) : !memcmp(each->pdg_ids, pdg_ids, sizeof order)) {
      *found = n;
      matches++;
    }
  }
  return matches;
}

int exported_find(const int *pdg_ids, int *subprocess, int *order) {
  if (subprocess) *subprocess = -1;
  for (int leg = 0; order && leg < EXPORTED_PARTICLES; leg++) order[leg] = -1;
  if (check(0, pdg_ids && subprocess)) return EXPORTED_BAD_CALL;
  int found = -1, matches = search(pdg_ids, false, &found);
  if (!matches && order) matches = search(pdg_ids, true, &found);
  if (!matches)
    return failure(EXPORTED_NO_SUBPROCESS, "no subprocess has these PDG codes%s",
                   order ? "" : " in this order");
  if (matches > 1)
    return failure(EXPORTED_NO_SUBPROCESS, "%d subprocesses have these PDG codes, through different decays; "
                   "choose one by its index", matches);
  *subprocess = found;
  if (order) arrange(subprocesses + found, pdg_ids, order);
  return EXPORTED_OK;
}

int exported_pdg_ids(int subprocess, int *pdg_ids) {
  int status = check(subprocess, pdg_ids);
  if (!status) memcpy(pdg_ids, subprocesses[subprocess].pdg_ids, sizeof subprocesses->pdg_ids);
  return status;
}

int exported_colors(int subprocess, int *representations) {
  int status = check(subprocess, representations);
  if (!status) memcpy(representations, subprocesses[subprocess].colors, sizeof subprocesses->colors);
  return status;
}

int exported_masses(const exported_parameters *parameters, int subprocess, double *masses) {
  int status = check(subprocess, parameters && masses);
  for (int leg = 0; !status && leg < EXPORTED_PARTICLES; leg++)
    masses[leg] = parameters->tables[POINT_MASSES + subprocess * EXPORTED_PARTICLES + leg];
  return status;
}

static int copy_table(size_t start, int length, int for_each_particle, int *rows, int *table) {
  *rows = length;
  if (table) memcpy(table, data + start, sizeof *table * length * EXPORTED_PARTICLES * for_each_particle);
  return EXPORTED_OK;
}

int exported_helicities(int subprocess, int *rows, int *table) {
  int status = check(subprocess, rows);
  if (status) return status;
  const Subprocess *own = subprocesses + subprocess;
  return copy_table(own->helicity_table, own->helicities, 1, rows, table);
}

int exported_color_flows(int subprocess, int *rows, int *table) {
  int status = check(subprocess, rows);
  if (status) return status;
  const Subprocess *own = subprocesses + subprocess;
  return copy_table(own->color_flow_table, own->color_flows, 2, rows, table);
}

int exported_powers(const char *coupling, int *powers) {
  if (check(0, coupling && powers)) return EXPORTED_BAD_CALL;
  for (const Coupling *each = couplings; each->name; each++) {
    if (strcmp(each->name, coupling)) continue;
    memcpy(powers, each->powers, sizeof each->powers);
    return EXPORTED_OK;
  }
  return failure(EXPORTED_BAD_CALL, "the squared orders do not tell powers of '%s' apart; the library's JSON "
                 "file lists them", coupling);
}
