/* eligo's plugin interface: an environment in a shared library (docs/plugins.md).
 *
 * This header is all that a plugin needs, in C99, C++ or any language with a C ABI. The library
 * defines eligo_plugin(), and a job names it by its file: `env: {plugin: NAME}` is libNAME.so.
 *
 * eligo makes many environments. Each is used by one thread at a time, not always the same, and
 * different ones are used at the same time, so they must not share anything that changes.
 */
#ifndef ELIGO_PLUGIN_H
#define ELIGO_PLUGIN_H

/* NOLINTBEGIN: this is C. */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Grows when something is added. eligo loads plugins of its own version and of every earlier one.
 */
#define ELIGO_PLUGIN_VERSION 1

/* NULL for success, or else what went wrong, which fails the job. eligo copies the text before the
 * thread's next call into the plugin. */
typedef const char* EligoError;

enum {
  ELIGO_NULL = 0,
  ELIGO_FLAG = 1,    /* integer: 0 or 1 */
  ELIGO_INTEGER = 2, /* integer, and the same number in real */
  ELIGO_REAL = 3,    /* real */
  ELIGO_TEXT = 4,    /* text, in UTF-8 */
  ELIGO_LIST = 5,    /* items and count */
  ELIGO_MAP = 6      /* items and count, ordered by name */
};

/* A value in the job's `env.options`. Members that its kind does not use are 0, or "" for text. */
typedef struct EligoOption {
  const char* name; /* Its key, or "" in a list. */
  int32_t kind;
  int64_t integer;
  double real;
  const char* text;
  const struct EligoOption* items;
  size_t count;
} EligoOption;

/* What an environment shows and takes. It starts as zeros. The arrays are the plugin's, and must
 * last as long as the environment. */
typedef struct EligoTask {
  /* An observation is an array of floats of this shape, in row-major order. */
  const int64_t* observation_shape;
  int32_t observation_rank;

  /* Either an action is one or more choices, each counted from 0 to its size - 1 ... */
  const int32_t* choice_sizes;
  int32_t choice_count;
  int32_t masked; /* Not 0 if every observation comes with a mask. */

  /* ... or it is a vector of finite reals within these bounds, which may be infinite. */
  const float* low;
  const float* high;
  int32_t real_count;

  /* eligo cuts episodes off here, or at the job's `env.max_episode_steps`. 0 is never. */
  int64_t max_episode_steps;
} EligoTask;

/* The member that fits the task is set. */
typedef struct EligoAction {
  const int32_t* choices;
  const float* reals;
} EligoAction;

/* Where reset and step write what the environment shows. */
typedef struct EligoFrame {
  float* observation; /* Every value must be written, every time. */
  /* NULL unless the task is masked. A flag for each option, choice after choice. All start as 1:
   * clear those that are not legal. Each choice needs a legal one, unless the episode has ended. */
  uint8_t* mask;

  /* For step alone. They start as 0. */
  double reward;
  int32_t terminated; /* The episode is over, and no more reward would come. */
  int32_t truncated;  /* The episode is cut off, though it could have gone on. */
} EligoFrame;

typedef struct EligoPlugin {
  int32_t version; /* ELIGO_PLUGIN_VERSION */

  /* Makes one environment in *env, and describes it in *task. The options last for the call. */
  EligoError (*create)(const EligoOption* options, size_t count, void** env, EligoTask* task);
  /* Called once for each create that succeeded. */
  void (*destroy)(void* env);

  /* Begins an episode, possibly in the middle of another. If the seed and the actions fix all that
   * follows, a job survives a crash with the same bits. */
  EligoError (*reset)(void* env, uint64_t seed, EligoFrame* out);
  /* The action is always legal. After a step that ends the episode comes a reset. */
  EligoError (*step)(void* env, const EligoAction* action, EligoFrame* out);
} EligoPlugin;

/* The one symbol that eligo looks for. What it points to lasts as long as the process. */
__attribute__((visibility("default"))) const EligoPlugin* eligo_plugin(void);

#ifdef __cplusplus
}
#endif
/* NOLINTEND */

#endif
