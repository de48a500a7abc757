/* `first_result BUNDLE OP THREADS ROWS COLUMNS`: opens an op from one f32 matrix to another, runs it once,
 * and prints its first output. deployment.py times it as a whole process. */
#include <autotune/runtime.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char** argv) {
  if (argc != 6) return 2;
  int64_t shape[] = {atol(argv[4]), atol(argv[5])};
  const size_t count = shape[0] * shape[1];
  float* x = malloc(2 * count * sizeof(float));
  if (x == NULL) return 3;
  for (size_t i = 0; i < count; ++i) x[i] = (float)(i % 7);
  const DLTensor input = {x, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, NULL, 0};
  const DLTensor output = {x + count, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, NULL, 0};

  AutotuneOpenOptions options = AUTOTUNE_OPEN_OPTIONS_INIT;
  options.store = argv[1];
  options.threads = atoi(argv[3]);
  AutotuneKernel* kernel = NULL;
  AutotuneStatus status = autotune_open(argv[2], &options, &kernel);
  if (status == AUTOTUNE_OK) status = autotune_run(kernel, &input, 1, &output, 1, NULL);
  if (status == AUTOTUNE_OK) {
    printf("%g\n", x[count]);
  } else {
    fprintf(stderr, "%s\n", autotune_last_error());
  }
  autotune_close(kernel);
  free(x);
  return (int)status;
}
