#define NODES 48

void floyd_warshall(int n, int path[NODES][NODES]) {
  for (int k = 0; k < n; k++)
    for (int i = 0; i < n; i++)
      for (int j = 0; j < n; j++)
        if (path[i][k] + path[k][j] < path[i][j] && path[k][k] >= 0 && path[i][k] >= 0 && path[k][j] >= 0)
          path[i][j] = path[i][k] + path[k][j];
}
