#include <math.h>

typedef struct {
  float lat, lng;
} Place;

float nearest(const Place* places, int count, float lat, float lng) {
  float least = INFINITY;
#pragma omp parallel for reduction(min : least)
  for (int i = 0; i < count; i++) least = fminf(least, hypotf(places[i].lat - lat, places[i].lng - lng));
  return least;
}
