// Whether each person got each of a few items right. Ability depends on one covariate.
data {
  int<lower=1> N, people, items;
  array[N] int<lower=1, upper=people> person;
  array[N] int<lower=1, upper=items> item;
  vector[people] x;
  array[N] int<lower=0, upper=1> y;
}
parameters {
  real intercept, slope;
  real<lower=0> sd_person, sd_item;
  vector[people] ability;
  vector[items] ease;
}
model {
  intercept ~ normal(0, 2);
  slope ~ normal(0, 2);
  sd_person ~ normal(0, 2);
  sd_item ~ normal(0, 2);
  ability ~ std_normal();
  ease ~ normal(0, sd_item);
  vector[people] skill = intercept + slope * x + sd_person * ability;
  y ~ bernoulli_logit(skill[person] + ease[item]);
}
