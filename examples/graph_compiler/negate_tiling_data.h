#pragma once

struct NegateTiling {
  int n;
  int block;
  int blocks;
};
