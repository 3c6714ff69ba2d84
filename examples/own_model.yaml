description: A Pipeline that imputes and encodes the table itself
input: table
objective: auc
strategy: sil
learner:
  name: own_model.py:build
  filling: [median, mean]
  clf__C: {low: 0.01, high: 10.0, log: true}
