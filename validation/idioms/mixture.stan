data { int N; vector[N] y; }
parameters { ordered[2] mu; real<lower=0, upper=1> theta; real<lower=0> sigma_y; }
model {
  mu ~ normal(0, 4);
  theta ~ beta(3, 2);
  sigma_y ~ lognormal(0, 0.5);
  for (n in 1:N) {
    target += log_mix(theta, normal_lpdf(y[n] | mu[1], sigma_y), normal_lpdf(y[n] | mu[2], sigma_y));
  }
}
