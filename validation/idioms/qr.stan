data { int N; int K; matrix[N, K] X; vector[N] y; }
transformed data {
  matrix[N, K] Q = qr_thin_Q(X) * sqrt(N - 1);
  matrix[K, K] R_inverse = inverse(qr_thin_R(X) / sqrt(N - 1));
}
parameters { real alpha; vector[K] theta; real<lower=0> sigma_y; }
transformed parameters { vector[K] beta = R_inverse * theta; }
model {
  alpha ~ student_t(3, 0, 5);
  beta ~ normal(0, 2);
  sigma_y ~ exponential(0.5);
  y ~ normal(alpha + Q * theta, sigma_y);
}
