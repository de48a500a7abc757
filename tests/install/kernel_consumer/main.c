#include <stdio.h>

#include "best.h"

int level(float* y);

int main(void) {
  float y = 1;
  printf("%d %d\n", LEVEL, level(&y));
  return 0;
}
