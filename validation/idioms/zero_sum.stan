data { int N; int J; array[N] int group; array[N] int y; }
parameters { real alpha; vector[J - 1] first; real<lower=0> tau; }
transformed parameters { vector[J] beta = append_row(first, -sum(first)); }
model {
  alpha ~ normal(1, 2);
  tau ~ exponential(2);
  target += normal_lpdf(beta | 0, tau) + log(tau);  // it has only J - 1 dimensions
  y ~ poisson_log(alpha + beta[group]);
}
