trials: 14
strategy: {name: fp-tolerance, gamma: {low: 0.01, high: 1.0, log: true}}
learner: {name: adaboost, rounds: {low: 3, high: 30}, depth: [1, 2]}
