/* session MODEL STORE COMMAND: runs a model that gives the positions of an array's elements that are not 0.
 */
#include <autotune/session.h>
#include <stdio.h>

int main(int argc, char** argv) {
  if (argc != 4) return 1;
  AutotuneSessionOptions options = AUTOTUNE_SESSION_OPTIONS_INIT;
  options.store = argv[2];
  options.command = argv[3];
  AutotuneSession* session = NULL;
  if (autotune_session_open(argv[1], &options, &session) != AUTOTUNE_OK) {
    puts(autotune_last_error());
    return 1;
  }
  const AutotuneValueInfo* info = autotune_session_input(session, 0);
  printf("%s[%s] -> %s\n", info->name, info->size_names[0], autotune_session_output(session, 0)->name);

  float values[] = {0, 9, 4, 9, 0, 9, 7, 9};
  int64_t length = 4, stride = 2;
  DLTensor input = {values, {kDLCPU, 0}, 0, info->dtype, &length, &stride, 0};
  DLManagedTensor* output = NULL;
  if (autotune_session_run(session, &info->name, &input, 1, NULL, &output, 1) == AUTOTUNE_ERROR_ARGUMENT)
    puts(autotune_last_error());
  input.ndim = 1;
  const AutotuneStatus status = autotune_session_run(session, &info->name, &input, 1, NULL, &output, 1);
  autotune_session_close(session);
  if (status != AUTOTUNE_OK) {
    puts(autotune_last_error());
    return 1;
  }
  for (int64_t i = 0; i < output->dl_tensor.shape[1]; ++i)
    printf("%d\n", (int)((const int64_t*)output->dl_tensor.data)[i]);
  output->deleter(output);
  return 0;
}
