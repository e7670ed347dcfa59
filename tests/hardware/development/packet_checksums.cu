// litmus: launch packet_checksums<<<1, 1024>>>(u32[4096], u32[1024])
// A block builds a CRC-32 table in shared memory, and each thread checks one 16-byte packet.
__global__ void packet_checksums(const unsigned *raw_packets, unsigned *sums) {
  auto *packets = reinterpret_cast<const uint4 *>(raw_packets);
  __shared__ unsigned table[256];
  unsigned t = threadIdx.x, crc = ~0u;
  uint4 packet = packets[t];
  if (t < 256) {
    unsigned entry = t;
    for (int bit = 0; bit < 8; bit++) entry = entry >> 1 ^ (entry & 1 ? 0xedb88320u : 0);
    table[t] = entry;
  }
  __syncthreads();
  unsigned words[4] = {packet.x ^ t, packet.y, packet.z, packet.w};
  for (int w = 0; w < 4; w++)
    for (int shift = 0; shift < 32; shift += 8) crc = crc >> 8 ^ table[(crc ^ words[w] >> shift) & 255];
  sums[t] = ~crc;
}
