/* Runs the op "row_sum", of f32 [T, 3] to [T], from the store that the command line names. */
#include <autotune/runtime.h>
#include <stdio.h>

int main(int argc, char** argv) {
  float x[2][3] = {{1, 2, 3}, {4, 5, 6}}, y[2];
  int64_t shape[] = {2, 3};
  const DLDataType f32 = {kDLFloat, 32, 1};
  const DLTensor input = {.data = x, .device = {kDLCPU, 0}, .ndim = 2, .dtype = f32, .shape = shape};
  const DLTensor output = {.data = y, .device = {kDLCPU, 0}, .ndim = 1, .dtype = f32, .shape = shape};

  AutotuneOpenOptions options = AUTOTUNE_OPEN_OPTIONS_INIT;
  options.store = argc > 1 ? argv[1] : NULL;
  AutotuneKernel* kernel = NULL;
  AutotuneStatus status = autotune_open("row_sum", &options, &kernel);
  if (status == AUTOTUNE_OK) status = autotune_run(kernel, &input, 1, &output, 1, NULL);
  if (status == AUTOTUNE_OK) {
    printf("%g %g\n", y[0], y[1]);
  } else {
    fprintf(stderr, "%s\n", autotune_last_error());
  }
  autotune_close(kernel);
  return (int)status;
}
