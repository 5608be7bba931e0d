// An external delegate for LiteRT that takes the first NEG on float32. The wheel has no headers, so these are the
// leading fields of the structures in its C API.
#include <stddef.h>
#include <stdint.h>

enum { NEG = 59, FLOAT32 = 1 };
typedef struct { int size, data[]; } Ints;
typedef struct { Ints *inputs, *outputs; } Node;
typedef struct {
  int type;
  float *data;
  Ints *dims;
  float scale;
  int32_t zero_point, allocation;
  size_t bytes;
  void *rest[8];
} Tensor;
typedef struct Context Context;
typedef struct Delegate Delegate;
typedef struct {
  void *init, *free, *prepare;
  int (*invoke)(Context *, Node *);
  void *profiling;
  int32_t code;
  const char *name;
  int version;
  void *rest[3];
} Kernel;
struct Context {
  size_t count;
  int (*plan)(Context *, Ints **);
  Tensor *tensors;
  void *skipped[4];
  int (*node)(Context *, int, Node **, Kernel **);
  int (*replace)(Context *, Kernel, const Ints *, Delegate *);
};
struct Delegate {
  void *data;
  int (*prepare)(Context *, Delegate *);
  void *rest[5];
};

static int negate(Context *context, Node *node) {
  Tensor *x = &context->tensors[node->inputs->data[0]], *y = &context->tensors[node->outputs->data[0]];
  for (size_t i = 0; i < y->bytes / sizeof(float); i++) y->data[i] = -x->data[i];
  return 0;
}

static int take_nodes(Context *context, Delegate *delegate) {
  Ints *plan;
  context->plan(context, &plan);
  for (int i = 0; i < plan->size; i++) {
    Node *node;
    Kernel *kernel;
    context->node(context, plan->data[i], &node, &kernel);
    if (kernel->code == NEG && context->tensors[node->inputs->data[0]].type == FLOAT32) {
      int first[] = {1, plan->data[i]};
      return context->replace(context, (Kernel){.invoke = negate, .name = "Neg"}, (Ints *)first, delegate);
    }
  }
  return 0;
}

Delegate *tflite_plugin_create_delegate(void) {
  static Delegate delegate = {.prepare = take_nodes};
  return &delegate;
}

void tflite_plugin_destroy_delegate(void) {}
