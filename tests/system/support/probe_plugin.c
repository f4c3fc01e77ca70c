/* A plugin for the tests, in strict C99. It shows a random number, and pays for an action near it.
 * Its option `fault` makes it go wrong. */
#include <eligo/plugin.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifndef VERSION
#define VERSION ELIGO_PLUGIN_VERSION
#endif

typedef struct Probe {
  char fault[32];
  uint64_t random;
  float target;
  int steps;
} Probe;

static const int64_t kShape[] = {2};
static const float kLow[] = {-0.5F};
static const float kHigh[] = {INFINITY};

static int Has(const Probe* probe, const char* fault) { return strcmp(probe->fault, fault) == 0; }

static void PrintOptions(const EligoOption* options, size_t count) {
  for (const EligoOption* it = options; it != options + count; ++it) {
    printf("(%s %d %ld %g '%s' ", it->name, it->kind, (long)it->integer, it->real, it->text);
    PrintOptions(it->items, it->count);
    printf(")");
  }
}

static EligoError Create(const EligoOption* options, size_t count, void** env, EligoTask* task) {
  Probe* probe = *env = calloc(1, sizeof(Probe));
  if (count == 1) snprintf(probe->fault, sizeof probe->fault, "%s", options[0].text);
  PrintOptions(options, count);
  printf("\n");
  fflush(stdout);
  task->observation_shape = kShape;
  task->observation_rank = Has(probe, "no_shape") ? 0 : 1;
  task->low = Has(probe, "empty_bounds") ? kHigh : kLow;
  task->high = kHigh;
  task->real_count = Has(probe, "no_actions") ? 0 : 1;
  task->max_episode_steps = 37;
  return NULL;
}

static EligoError Show(Probe* probe, EligoFrame* out) {
  probe->random = probe->random * 6364136223846793005U + 1442695040888963407U;
  out->observation[0] = probe->target = (float)(probe->random >> 40) / (1 << 24);
  if (probe->steps == 3 && Has(probe, "error")) return "the wheels fell off";
  if (probe->steps == 3 && Has(probe, "unwritten")) return NULL;
  out->observation[1] = (float)probe->steps;
  return NULL;
}

static EligoError Reset(void* env, uint64_t seed, EligoFrame* out) {
  Probe* probe = env;
  probe->random = seed;
  probe->steps = 0;
  return Show(probe, out);
}

static EligoError Step(void* env, const EligoAction* action, EligoFrame* out) {
  Probe* probe = env;
  if (!(action->reals[0] >= kLow[0])) return "the action is out of bounds";
  out->reward = -fabs(action->reals[0] - probe->target);
  ++probe->steps;
  return Show(probe, out);
}

const EligoPlugin* eligo_plugin(void) {
  static const EligoPlugin kPlugin = {VERSION, Create, free, Reset, Step};
  return &kPlugin;
}
