data { int N; vector[N] x; vector[N] y; }
parameters { vector[2] beta; real<lower=0> tau; }
model {
  beta ~ normal(0, 3);
  tau ~ gamma(3, 2);
  y ~ normal(beta[1] + beta[2] * x, inv_sqrt(tau));
}
