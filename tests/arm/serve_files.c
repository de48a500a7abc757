/* serve_files BUNDLE OP [FILE SIZES]...: runs an op of one output on three threads. Each input is a file of
 * its elements, with sizes such as "2x3". It writes the file "output", and prints the target that served. */
#include <autotune/runtime.h>
#include <stdio.h>
#include <stdlib.h>

enum { kMostInputs = 8, kMostAxes = 8 };

static void require(AutotuneStatus status) {
  if (status == AUTOTUNE_OK) return;
  fprintf(stderr, "%s\n", autotune_last_error());
  exit((int)status);
}

static size_t bytes_of(const DLTensor* tensor) {
  size_t bytes = tensor->dtype.bits / 8;
  for (int axis = 0; axis < tensor->ndim; ++axis) bytes *= tensor->shape[axis];
  return bytes;
}

static void move_elements(const char* path, DLTensor* tensor, int writes) {
  FILE* file = fopen(path, writes ? "wb" : "rb");
  const size_t bytes = bytes_of(tensor);
  if (!file ||
      (writes ? fwrite(tensor->data, 1, bytes, file) : fread(tensor->data, 1, bytes, file)) != bytes) {
    perror(path);
    exit(100);
  }
  fclose(file);
}

int main(int argc, char** argv) {
  const int count = (argc - 3) / 2;
  if (argc < 3 || count > kMostInputs) return 100;
  AutotuneOpenOptions options = AUTOTUNE_OPEN_OPTIONS_INIT;
  options.store = argv[1];
  options.threads = 3;
  AutotuneKernel* kernel = NULL;
  require(autotune_open(argv[2], &options, &kernel));

  static int64_t shapes[kMostInputs + 1][kMostAxes], strides[kMostAxes];
  static DLTensor inputs[kMostInputs], output;
  output = (DLTensor){.device = {kDLCPU, 0}, .shape = shapes[kMostInputs], .strides = strides};
  for (int i = 0; i < count; ++i) {
    const AutotuneTensorInfo* info = autotune_input_info(kernel, i);
    inputs[i] = (DLTensor){.device = {kDLCPU, 0}, .dtype = info->dtype, .shape = shapes[i]};
    for (char* rest = argv[4 + 2 * i]; *rest && inputs[i].ndim < kMostAxes; rest += *rest == 'x')
      shapes[i][inputs[i].ndim++] = strtol(rest, &rest, 10);
    inputs[i].data = malloc(bytes_of(&inputs[i]));
    move_elements(argv[3 + 2 * i], &inputs[i], 0);
  }
  require(autotune_describe_output(kernel, inputs, count, NULL, 0, &output));
  output.data = malloc(bytes_of(&output));
  require(autotune_run(kernel, inputs, count, &output, 1, NULL));
  move_elements("output", &output, 1);
  puts(autotune_kernel_info(kernel)->target);
  autotune_close(kernel);
  return 0;
}
