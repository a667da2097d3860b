// The exact posterior over the simplex, as in multinomial.py.
data {
  int<lower=1> N;                       // actions
  int<lower=2> M;                       // outcomes
  int<lower=1> A;                       // symbols
  array[N, M] int<lower=1, upper=A> H;  // the symbol that each action shows under each outcome
  matrix<lower=0>[N, A] counts;
  vector<lower=0>[M] alpha;
  real<lower=0> lambda;
}
parameters {
  simplex[M] p;
}
model {
  p ~ dirichlet(alpha);
  target += -lambda * dot_self(p) / 2;
  for (i in 1:N) {
    vector[A] chance = zeros_vector(A);
    for (j in 1:M) chance[H[i, j]] += p[j];
    for (y in 1:A) if (counts[i, y] > 0) target += counts[i, y] * log(chance[y]);
  }
}
