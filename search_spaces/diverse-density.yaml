description: Diverse Density, which learns from patient labels alone
objective: osps
trials: 20
learner:
  name: diverse-density
  starts: {low: 1, high: 10}
  initial_scale: {low: 0.02, high: 0.5, log: true}
