struct particles {
  int count;
  float* restrict x, * restrict speed;
  const float* mass;
};

void advance(struct particles* all, float step) {
  for (int i = 0; i < all->count; i++) {
    all->speed[i] -= step * all->mass[i] * all->x[i];
    all->x[i] += step * all->speed[i];
  }
}
