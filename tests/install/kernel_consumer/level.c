int level(float* y) {
  *y = -*y;
  return LEVEL * GAIN;
}
