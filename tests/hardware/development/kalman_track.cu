// litmus: launch kalman_track<<<1, 1>>>(double[48], 24)
// One thread runs a position-and-velocity Kalman filter over a track, in double precision.
struct Filter { double position, speed, pp, ps, ss; };

__device__ __noinline__ void update(Filter &f, double measured) {
  double doubt = f.pp + 0.5, error = measured - f.position;
  double gain = f.pp / doubt, speed_gain = f.ps / doubt;
  f.position += gain * error;
  f.speed += speed_gain * error;
  f.ss -= speed_gain * f.ps;
  f.ps *= 1 - gain;
  f.pp *= 1 - gain;
}

__global__ void kalman_track(double *raw_track, int steps) {
  auto *track = reinterpret_cast<double2 *>(raw_track);
  Filter f = {0, 0, 10, 0, 10};
  for (int s = 0; s < steps; s++) {
    f.position += 0.1 * f.speed;
    f.pp += 0.2 * f.ps + 0.01 * f.ss + 0.001;
    f.ps += 0.1 * f.ss;
    f.ss += 0.01;
    if (s % 5 != 4) update(f, track[s].x + 0.3 * s + 0.05 * (s * 7 % 3 + 1));
    track[s] = make_double2(f.position, sqrt(f.pp));
  }
}
