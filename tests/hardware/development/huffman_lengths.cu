// litmus: launch huffman_lengths<<<1, 1>>>(int[24], int[24])
// One thread builds a Huffman tree from sorted counts with two queues and writes the code lengths.
__global__ void huffman_lengths(const int *counts, int *lengths) {
  __shared__ int weight[47], parent[47], depth[47];
  for (int s = 0; s < 24; s++) weight[s] = counts[s] + 1 + s * s;
  int leaf = 0, inner = 24;
  for (int node = 24; node < 47; node++) {
    int sum = 0;
    for (int side = 0; side < 2; side++) {
      bool take_leaf = leaf < 24 && (inner == node || weight[leaf] <= weight[inner]);
      int child = take_leaf ? leaf++ : inner++;
      parent[child] = node;
      sum += weight[child];
    }
    weight[node] = sum;
  }
  depth[46] = 0;
  for (int node = 45; node >= 0; node--) depth[node] = depth[parent[node]] + 1;
  for (int s = 0; s < 24; s++) lengths[s] = depth[s];
}
