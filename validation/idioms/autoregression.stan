data { int N; array[N] int y; }
parameters { real alpha; real<lower=-1, upper=1> phi; real<lower=0> tau; vector[N] h_std; }
transformed parameters {
  vector[N] h = tau * h_std;
  h[1] /= sqrt(1 - square(phi));
  for (t in 2:N) h[t] += phi * h[t - 1];
}
model {
  alpha ~ normal(1, 2);
  phi ~ normal(0.5, 0.3);
  tau ~ exponential(2);
  h_std ~ std_normal();
  y ~ poisson_log(alpha + h);
}
