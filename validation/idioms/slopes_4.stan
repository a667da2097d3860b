data { int N; int J; int K; array[N] int group; matrix[N, K] X; vector[N] y; }
parameters {
  vector[K] gamma;
  vector<lower=0>[K] tau;
  corr_matrix[K] Omega;
  array[J] vector[K] beta;
  real<lower=0> sigma_y;
}
model {
  gamma ~ normal(0, 5);
  tau ~ exponential(2);
  Omega ~ lkj_corr(2);
  beta ~ multi_normal(gamma, quad_form_diag(Omega, tau));
  sigma_y ~ normal(0, 2);
  for (n in 1:N) y[n] ~ normal(X[n] * beta[group[n]], sigma_y);
}
