data { int N; int J; array[N] int group; vector[N] y; }
parameters { real mu; real<lower=0> tau; vector[J] theta; real<lower=0> sigma_y; }
model {
  mu ~ normal(0, 5);
  tau ~ cauchy(0, 2);
  theta ~ normal(mu, tau);
  sigma_y ~ exponential(0.5);
  y ~ normal(theta[group], sigma_y);
}
