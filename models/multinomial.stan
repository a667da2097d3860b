// The exact posterior over the simplex, as in multinomial.py, in the coordinates of tree.py.
data {
  int<lower=1> N;                       // actions
  int<lower=2> M;                       // outcomes
  int<lower=1> A;                       // symbols
  array[N, M] int<lower=1, upper=A> H;  // the symbol that each action shows under each outcome
  matrix<lower=0>[N, A] counts;
  vector<lower=0>[M] alpha;
  real<lower=0> lambda;
  matrix[M, 2 * M - 2] paths;           // the splits at which an outcome goes left, then right
  int<lower=0, upper=1> stretch;
}
parameters {
  vector[M - 1] x;
}
transformed parameters {
  vector[M - 1] odds = stretch ? 2 * sinh(x / 2) : x;  // the logit of the share that goes left
  vector[M] log_p = paths * log_inv_logit(append_row(odds, -odds));
  vector[M] p = exp(log_p);
}
model {
  target += dot_product(alpha, log_p);  // Dirichlet(alpha), with the Jacobian
  if (stretch) target += sum(log(cosh(x / 2)));
  target += -lambda * dot_self(p) / 2;
  for (i in 1:N) {
    vector[A] chance = zeros_vector(A);
    for (j in 1:M) chance[H[i, j]] += p[j];
    for (y in 1:A) if (counts[i, y] > 0) target += counts[i, y] * log(chance[y]);
  }
}
