data { int N; int J; int K; array[N] int group; matrix[N, K] X; vector[N] y; }
parameters {
  row_vector[K] gamma;
  vector<lower=0>[K] tau;
  cholesky_factor_corr[K] L_Omega;
  matrix[K, J] z;
  real<lower=0> sigma_y;
}
transformed parameters {
  matrix[J, K] beta = rep_matrix(gamma, J) + (diag_pre_multiply(tau, L_Omega) * z)';
}
model {
  gamma ~ normal(0, 5);
  tau ~ exponential(2);
  L_Omega ~ lkj_corr_cholesky(2);
  to_vector(z) ~ std_normal();
  sigma_y ~ normal(0, 2);
  y ~ normal(rows_dot_product(beta[group], X), sigma_y);
}
